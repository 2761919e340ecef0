"""Everything the commands print. Results go to standard output; warnings, errors and progress to standard error.

Text is printed as it is: never wrapped, and never read as markup.
"""

import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, Protocol, TextIO

from sparsight.errors import visible

# Where there is no terminal to draw a bar on, progress is a line this often.
_SECONDS_PER_LINE = 10.0


_silent = False


def silence() -> None:
    """Print only errors from now on, as all but the first of several processes should."""
    global _silent
    _silent = True


def say(text: str) -> None:
    _print(text, sys.stdout)


def tell(text: str) -> None:
    """Print to standard error, for a command whose standard output may carry data."""
    _print(text, sys.stderr)


def warn(text: str) -> None:
    _print(f"warning: {text}", sys.stderr)


def fail(text: str) -> None:
    _print(f"error: {text}", sys.stderr)


def say_json(fields: dict[str, Any]) -> None:
    """Print one line of strict JSON: arrays become lists, and NaN and infinity null."""
    _write(json.dumps(_plain(fields), allow_nan=False), sys.stdout)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Update(Protocol):
    def __call__(self, done: float, status: str = "", total: float | None = None) -> None: ...


@contextmanager
def progress(description: str, total: float) -> Iterator[Update]:
    """Show a bar with the time left, which disappears at the end. Call what this yields with how much is done."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("left  {task.fields[status]}", markup=False),
        console=console,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=_silent or not console.is_interactive,
    )
    task = bar.add_task(description, total=total, status="")
    last_line = time.monotonic()

    def update(done: float, status: str = "", total: float | None = None) -> None:
        nonlocal last_line
        bar.update(task, completed=done, total=total, status=status)
        if bar.disable and time.monotonic() - last_line >= _SECONDS_PER_LINE:
            last_line, left = time.monotonic(), bar.tasks[0].time_remaining
            parts = (
                f"{bar.tasks[0].percentage:.0f}%",
                status,
                "" if left is None else f"{left // 60:.0f}:{left % 60:02.0f} left",
            )
            _print(f"{description}: {', '.join(filter(None, parts))}", sys.stderr)

    with nullcontext() if bar.disable else bar:
        yield update


@contextmanager
def progress_callback(description: str) -> Iterator[Callable[[int, int, str], None]]:
    """Show a bar that a workflow drives through its `progress` argument."""
    with progress(description, 1) as update:
        yield lambda done, total, status: update(done, status, total)


class StageBars(ExitStack):
    """This shows a bar for each stage of a job in turn. The last one closes when the `with` block ends."""

    stage: str | None = None
    update: Update

    def start(self, stage: str, total: float = 1) -> None:
        self.close()
        self.stage = stage
        self.update = self.enter_context(progress(stage.capitalize(), total))


def _print(text: str, stream: TextIO) -> None:
    """Control characters, and those that the stream cannot encode, are shown as escapes."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    _write(visible(text).encode(encoding, "backslashreplace").decode(encoding), stream)


def _write(line: str, stream: TextIO) -> None:
    if _silent and not line.startswith("error:"):
        return
    try:
        print(line, file=stream, flush=True)
    except OSError as error:
        from sparsight.files.atomic import reader_has_gone, writing

        # The rest of the text is dropped. The work carries on, unless results are lost that a reader still wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if stream is sys.stdout and not reader_has_gone(error):
            with writing("standard output"):
                raise


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
