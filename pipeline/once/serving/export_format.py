"""The names that the writers and readers of an exported folder share."""

VERSION = 2
MANIFEST = "once.json"
SUBFOLDERS = ("base", "adapter", "code")
REMEDY = "Copy or export the model again."
