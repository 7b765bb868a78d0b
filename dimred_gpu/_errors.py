"""The errors and the one kind of warning that users meet."""


class DataError(ValueError):
    """The data cannot be used as it is."""


class ParameterError(ValueError):
    """An option is invalid, or does not suit the data or the machine."""


class ConvergenceError(RuntimeError):
    """An iterative solver stopped short of its tolerance."""


class Notice(UserWarning):
    """Something was left out or adjusted, and the result is still right."""
