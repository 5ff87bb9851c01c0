"""The one exception that users are meant to see."""


class OnceError(Exception):
    """Something the user can fix. The message gives the bad value and the remedy."""
