"""The errors that this package raises."""


class InputError(ValueError):
    """Input that cannot be used. The message is one line that names the cause and the fix."""


class ImpossibleResultError(RuntimeError):
    """A result that cannot be true, and so must not be shown. It is always a bug of ours."""
