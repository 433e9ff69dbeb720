"""The fault that stops a whole build, where other bad input only drops its clip."""

from hoi_data import InputError


class ModelError(InputError):
    """A model cannot be loaded."""
