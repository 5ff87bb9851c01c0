"""The work of each stage, on the files of a workspace."""
