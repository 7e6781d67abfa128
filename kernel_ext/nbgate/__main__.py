from nbgate.cli.main import main

main()
