"""`once serve`: an exported model over HTTP. docs/server.md describes it."""
