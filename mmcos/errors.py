"""The error that users see as one line, with no traceback."""


class MmcosError(Exception):
    """Something that the user can fix: a bad file, a wrong setting or a missing package."""


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote inside ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]
