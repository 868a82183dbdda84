"""The errors that reach a user as one message, without a traceback."""


class InputError(ValueError):
    """A setting, file or argument is wrong. The message names it and the fix. Exit status 2."""


class RunError(RuntimeError):
    """The input was right but the job could not be done. Exit status 1."""


class MalformedFrame(InputError):
    """A message is no frame. The engine that was given it is as it was."""
