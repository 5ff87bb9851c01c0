"""The `once` command, with one module for each subcommand.

A module's docstring is its help. `add_arguments(parser)` declares its arguments, and `run` takes them by
keyword. Libraries are imported inside `run`, so that `once --help` is instant.
"""
