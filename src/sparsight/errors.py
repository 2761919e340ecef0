"""The errors that users are meant to see."""


class InputError(ValueError):
    """Bad input. The message names the file or value, the cause and the remedy; the command line exits with 2."""


class TrainingError(RuntimeError):
    """Training ran but gave no usable model; the command line exits with 3."""
