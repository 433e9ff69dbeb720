"""The one exception for faults that the user can fix."""


class InputError(ValueError):
    """Bad input. The message names the file, the place in it and the remedy."""
