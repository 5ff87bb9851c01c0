"""The contract that every model keeps, for the author of a part to run."""

from once.testing.contract import check_model

__all__ = ["check_model"]
