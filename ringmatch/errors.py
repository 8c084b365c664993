"""The errors that users are meant to read."""


class InputError(ValueError):
    """Bad input. The message is one line naming the file, the cause and the remedy."""
