"""The list of commands, and how their failures become messages and exit statuses."""

import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from cyclopts import App, CycloptsError, Parameter

from sparsight import __version__
from sparsight.cli import console
from sparsight.cli.console import fail, warn
from sparsight.errors import InputError, TrainingError
from sparsight.processes import process_index

# Each is a function in the module of the same name, which is imported only if it is run. It returns an exit status, or
# None for 0.
COMMANDS = {
    "demo": "Observe three photographs, and draw several methods' reconstructions side by side.",
    "patterns": "Write the frames for a DMD or an SLM to show, and the instrument file that reads their log.",
    "simulate": "Make noisy measurements of images.",
    "reconstruct": "Turn measurements into images.",
    "train": "Train a method on images, or on pairs. If a run is interrupted, the same command resumes it.",
    "evaluate": "Compare methods on the same measurements of images. The same command resumes an interrupted run.",
    "study": "Train several methods on equal budgets, and compare them across instruments, noise and numbers of pairs.",
    "design": "Compare SPIDER layouts on the same scenes, or search for better baselines. Nothing is trained.",
    "stream": "Turn frames into images as they come. Each is one .npy record.",
    "export": "Write a method, physics included, as one ONNX file that needs neither sparsight nor torch.",
    "inspect": "Describe measurements, an instrument, a model or an image.",
}


class Stopped(KeyboardInterrupt):
    """A signal asked the program to end. It unwinds as Ctrl-C does, so temporary files are removed."""

    def __init__(self, number: int) -> None:
        self.number = number


def build_app() -> App:
    app = App(
        name="sparsight",
        help="Images from few, noisy measurements, in real time.",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
    )
    for position, (name, summary) in enumerate(COMMANDS.items()):
        app.command(f"sparsight.cli.{name}:{name}", name=name, help=summary, sort_key=position)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Returns 0 when done, 2 for bad input, 3 for no usable result, or 128 + a signal's number."""
    try:
        with _signals_as_exceptions(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: warn(str(message))
            command, bound, _ = build_app().parse_args(arguments, print_error=False, exit_on_error=False)
            if command.__name__ in ("train", "evaluate") and process_index():
                console.silence()
            return command(*bound.args, **bound.kwargs) or 0
    except CycloptsError as error:
        usage = " ".join(["sparsight", *(error.command_chain or ()), "--help"])
        fail(f"{_usage_fault(error)} See `{usage}`.")
        return 2
    except InputError as error:
        fail(str(error))
        return 2
    except TrainingError as error:
        fail(str(error))
        return 3
    except (MemoryError, RuntimeError) as error:
        if not _is_lack_of_memory(error):
            raise
        fail("there is not enough memory for this: use fewer pixels, samples or frames, or allow more memory")
        return 2
    except KeyboardInterrupt as stop:
        fail("interrupted")
        return 128 + (stop.number if isinstance(stop, Stopped) else signal.SIGINT)


def _is_lack_of_memory(error: Exception) -> bool:
    """Jobs check their memory beforehand, but only by estimates. torch's allocators fail with a `RuntimeError`."""
    return isinstance(error, MemoryError) or any(words in str(error) for words in ("allocate memory", "out of memory"))


def _usage_fault(error: CycloptsError) -> str:
    """What is wrong with a command line, on one line. A settings model's own message is taken out of pydantic's."""
    from pydantic import ValidationError

    if isinstance(error.__cause__, ValidationError):
        return "; ".join(fault["msg"].removeprefix("Value error, ") for fault in error.__cause__.errors()) + "."
    return " ".join(str(error).split())


@contextmanager
def _signals_as_exceptions() -> Iterator[None]:
    def stop(number: int, frame: object) -> None:
        raise Stopped(number)

    with ExitStack() as restore:
        for number in signal.Signals if threading.current_thread() is threading.main_thread() else ():
            # A signal that the caller ignores, as nohup does, stays ignored.
            if number.name in ("SIGTERM", "SIGHUP", "SIGBREAK") and signal.getsignal(number) == signal.SIG_DFL:
                restore.callback(signal.signal, number, signal.signal(number, stop))
        yield
