"""The errors that users are meant to see."""


class InputError(ValueError):
    """Bad input. The message names the file or value, the cause and the remedy; the command line exits with 2."""


class TrainingError(RuntimeError):
    """Training ran but gave no usable model; the command line exits with 3."""


def visible(text: str) -> str:
    """Control characters, and bytes that are not UTF-8, as escapes, so that a file's name cannot garble a message."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
