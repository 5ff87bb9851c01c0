"""`python -m once` is `once`."""

from once.cli import main

main()
