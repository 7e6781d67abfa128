"""`python -m nbgate`, which is the `nbgate` command."""

from nbgate.cli.main import main

main()
