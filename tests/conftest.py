"""Set-up shared by every test."""

import numpy as np
import pytest
import skimage.data
from PIL import Image


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the run's factorisations out of the user's own cache, in subprocesses too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARSIGHT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def direct_sum():
    """The measurement equation of the docs as one dense matrix, (M, HW), with no code of the package."""

    def matrix(uv, shape):
        rows, columns = np.indices(shape).reshape(2, -1)
        phase = np.outer(uv[:, 0], columns - shape[1] // 2) + np.outer(uv[:, 1], rows - shape[0] // 2)
        return np.exp(-1j * phase) / np.sqrt(shape[0] * shape[1])

    return matrix


@pytest.fixture(scope="session")
def photograph():
    """A photograph in 0..1, at any shape."""

    def resized(shape):
        return np.asarray(Image.fromarray(skimage.data.camera()).resize(shape[::-1]), np.float32) / 255

    return resized


@pytest.fixture(scope="session")
def scene_folder(tmp_path_factory):
    """Twelve small photographs."""
    folder = tmp_path_factory.mktemp("scenes")
    whole = skimage.data.camera()[::2, ::2]
    for number in range(12):
        top, left = 60 * (number // 4) + 20, 55 * (number % 4) + 10
        Image.fromarray(whole[top : top + 56, left : left + 64]).save(folder / f"{number}.png")
    return folder
