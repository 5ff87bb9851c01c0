"""`dataset: tables`: a user's own items table and interactions table."""

from once.data.sets.own_tables.settings import OwnTables

__all__ = ["OwnTables"]
