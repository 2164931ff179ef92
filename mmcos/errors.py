"""The error that users see as one line, with no traceback."""


class MmcosError(Exception):
    """Something that the user can fix: a bad file, a wrong setting or a missing package."""
