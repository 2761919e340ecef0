"""This process's place among those that torchrun or accelerate launched."""

import atexit
import gc
import os
from typing import TypeVar

T = TypeVar("T")


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def process_index() -> int:
    """The first, 0, is the one that writes and prints."""
    return int(os.environ["RANK"]) if process_count() > 1 else 0


def join() -> None:
    """Meet the other processes, and take this one's own GPU if there are any."""
    if process_count() > 1:
        import torch
        from accelerate import PartialState

        PartialState(cpu=not torch.cuda.is_available())
        atexit.register(_leave)


def _leave() -> None:
    """The group's threads abort the process if they are still at work when Python shuts down."""
    import torch.distributed

    gc.collect()
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def from_all(own: T) -> list[T]:
    """What each process gives, in their order. All of them must call it."""
    if process_count() == 1:
        return [own]
    import torch.distributed

    found = [own] * process_count()
    torch.distributed.all_gather_object(found, own)
    return found
