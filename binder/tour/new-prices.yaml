kettle: 42
teapot: 25
mug: 9
