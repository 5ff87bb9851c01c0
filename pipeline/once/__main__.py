"""`python -m once` is `once`."""

from once.cli.main import main

main()
