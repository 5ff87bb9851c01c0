"""The exceptions that users are meant to see."""


class OnceError(Exception):
    """Something the user can fix. The message gives the bad value and the remedy."""


class RequestError(OnceError):
    """A model was asked something that it cannot answer. `field` names the argument at fault."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


class UnknownUserError(RequestError):
    """The model has no user with that id."""


class UnknownItemError(RequestError):
    """The catalogue has no item with that id, and no text came with it."""
