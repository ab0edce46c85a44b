"""The error that users see as a sentence instead of a traceback."""


class WatcherError(Exception):
    """Something could not be done. The message names the cause and, where there is one, the fix."""


def describe(error: BaseException) -> str:
    """Turns any exception into a message for the user."""
    if isinstance(error, WatcherError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"
