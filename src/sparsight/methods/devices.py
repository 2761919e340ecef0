"""A method runs on the device that is chosen here."""

import torch

from sparsight.errors import InputError


def choose_device(device: str | torch.device | None) -> torch.device:
    """The device of that name, or by default CUDA if there is one. One that cannot run the methods is refused."""
    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        probe = torch.zeros(1, device=chosen)
        probe.cpu()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:
        raise InputError(
            f"device {device!r} is not available here: use 'cpu', or 'cuda' with a CUDA build of torch"
        ) from error
    try:
        probe.double()
    except (RuntimeError, TypeError) as error:
        raise InputError(f"device {device!r} has no float64, which the solvers need: use 'cpu' or 'cuda'") from error
    return chosen
