"""The gallery of a report: which images it shows, and their pictures and error pictures."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from PIL import Image

_USUAL_SNR = 30.0
_MAX_SIDE = 384


@dataclass(frozen=True, eq=False)
class Example:
    """An image and a level of a table, with the truth (H, W) and what each method made of it, (methods, H, W),
    with the error maps of those that have one.
    """

    image: int
    level: int
    reason: str
    truth: np.ndarray
    results: np.ndarray
    stds: list[np.ndarray | None]


def usual_level(levels: Sequence[float]) -> int:
    """The level that a report opens on: the one nearest to 30 dB."""
    return int(np.abs(np.subtract(levels, _USUAL_SNR)).argmin())


def choose_examples(psnr: np.ndarray) -> dict[int, str]:
    """The typical, the hardest and the easiest image, by the median over methods of `psnr` (images, methods)."""
    order = np.median(np.nan_to_num(psnr, posinf=1e3), axis=1).argsort().tolist()
    if len(order) == 1:
        return {0: "the only image"}
    typical = {order[len(order) // 2]: "a typical image"} if len(order) > 2 else {}
    return typical | {order[0]: "the hardest image", order[-1]: "the easiest image"}


def error_limit(examples: Sequence[Example]) -> float:
    """The end of the shared error scale: the middle method's 99th percentile, so that no one method sets it."""
    errors = np.abs([example.results - example.truth for example in examples])
    return float(f"{np.quantile(np.percentile(errors, 99, axis=(0, 2, 3)), 0.5, method='lower'):.1g}") or 0.1


def picture(image: np.ndarray) -> str:
    """0..1 as black to white."""
    return _encoded(image, "gray")


def error_picture(error: np.ndarray, limit: float) -> str:
    """−limit..limit as blue through white to red."""
    return _encoded((error / limit + 1) / 2, "RdBu_r")


def data_uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _encoded(values: np.ndarray, colours: str) -> str:
    levels = Image.fromarray(np.round(255 * values.clip(0, 1)).astype(np.uint8))
    levels.thumbnail((_MAX_SIDE, _MAX_SIDE), Image.Resampling.BOX)
    levels.putpalette(colormaps[colours](np.arange(256), bytes=True)[:, :3].tobytes())
    levels.save(buffer := io.BytesIO(), "PNG")
    return data_uri("png", buffer.getvalue())
