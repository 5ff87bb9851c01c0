"""A workspace: its paths, its git and DVC repository, and the files that `once init` lays out."""
