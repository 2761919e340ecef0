"""The list of commands, and how their failures become messages and exit statuses."""

import signal
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name

from cyclopts import App, CycloptsError, Parameter

from sparsight import __version__
from sparsight.cli import console
from sparsight.cli.console import fail, warn
from sparsight.errors import InputError, TrainingError
from sparsight.processes import process_index

# Each is a function in the module of the same name. It returns an exit status, or None for 0.
COMMANDS = (
    "demo",
    "patterns",
    "simulate",
    "reconstruct",
    "train",
    "evaluate",
    "study",
    "design",
    "stream",
    "export",
    "inspect",
)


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
    for position, name in enumerate(COMMANDS):
        app.command(resolve_name(f"sparsight.cli.{name}:{name}"), sort_key=position)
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
        fail(f"{' '.join(str(error).split())} See `{usage}`.")
        return 2
    except InputError as error:
        fail(str(error))
        return 2
    except TrainingError as error:
        fail(str(error))
        return 3
    except KeyboardInterrupt as stop:
        fail("interrupted")
        return 128 + (stop.number if isinstance(stop, Stopped) else signal.SIGINT)


@contextmanager
def _signals_as_exceptions() -> Iterator[None]:
    def stop(number: int, frame: object) -> None:
        raise Stopped(number)

    with ExitStack() as restore:
        for number in signal.Signals if threading.current_thread() is threading.main_thread() else ():
            # A signal that the caller ignores, as nohup does, stays ignored.
            if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
                restore.callback(signal.signal, number, signal.signal(number, stop))
        yield
