kettle: 39
teapot: 24
mug: 9
