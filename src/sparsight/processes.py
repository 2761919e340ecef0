"""These functions let the processes that `torchrun` or `accelerate launch` started work together.

In a single process they do nothing, and do not load torch.
"""

import atexit
import gc
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def process_index() -> int:
    """The first, 0, is the one that writes and prints."""
    return int(os.environ["RANK"]) if process_count() > 1 else 0


def join() -> None:
    """Meet the other processes, and take this one's own GPU if there are any."""
    if process_count() == 1:
        return
    import torch.distributed

    if torch.distributed.is_initialized():
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    torch.distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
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


def average(tensors: Sequence["Tensor"]) -> None:
    """Replace each tensor, in place, by its mean over the processes. All of them must call it."""
    if process_count() == 1:
        return
    import torch.distributed

    # One long message is much quicker than many short ones.
    joined = torch.cat([tensor.flatten() for tensor in tensors])
    torch.distributed.all_reduce(joined)
    joined /= process_count()
    for tensor, mean in zip(tensors, joined.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(mean.view(tensor.shape))
