"""Pictures of images and of their errors go into a page as data URIs."""

import base64
import io

import numpy as np
from matplotlib import colormaps
from PIL import Image

_MAX_SIDE = 384


def picture(image: np.ndarray) -> str:
    """Show 0..1 as black to white."""
    return _encoded(image, "gray")


def error_picture(error: np.ndarray, limit: float) -> str:
    """Show −limit..limit as blue through white to red."""
    return _encoded((np.nan_to_num(error) / limit + 1) / 2, "RdBu_r")


def data_uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _encoded(values: np.ndarray, colours: str) -> str:
    levels = Image.fromarray(np.round(255 * values.clip(0, 1)).astype(np.uint8))
    levels.thumbnail((_MAX_SIDE, _MAX_SIDE), Image.Resampling.BOX)
    levels.putpalette(colormaps[colours](np.arange(256), bytes=True)[:, :3].tobytes())
    buffer = io.BytesIO()
    levels.save(buffer, "PNG")
    return data_uri("png", buffer.getvalue())
