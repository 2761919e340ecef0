"""Real single-pixel data through the lab's readers, and what gain drift costs.

    python benchmarks/lab_files.py REAL [--images FOLDER] [--method wiener] [-o PICTURES]

REAL holds reconnet/ and spirit/. FOLDER holds photographs for the simulated logs; the default is scikit-image's camera.
"""

import argparse
import json
import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image
from pymatreader import read_mat

import sparsight as ss
from sparsight.files.images.input import fit_image, list_images, read_image
from sparsight.metrics import psnr


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.corrcoef(first.ravel(), second.ravel())[0, 1])


def save(folder: Path | None, name: str, *images: np.ndarray) -> None:
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
        shown = [np.interp(image, np.quantile(image, [0.002, 0.998]), [0, 255]) for image in images]
        Image.fromarray(np.hstack(shown).astype(np.uint8)).save(folder / f"{name}.png")


def reconnet(folder: Path, scratch: Path, method: str, pictures: Path | None) -> None:
    """Each block of 33×33 pixels is one frame. The reference lies a few pixels inside the picture."""
    (spec := scratch / "blocks.toml").write_text(
        f'kind = "single-pixel"\npatterns = {json.dumps(str(folder.resolve() / "phi_0_10_1089.mat"))}\n'
        'shape = [33, 33]\nflatten = "columns"\n'
    )
    across, down = (read_mat(folder / f"{axis}_blk_ind.mat")[f"{axis}_blk_ind"].astype(int) for axis in "xy")
    for name in ("cameraman", "boats"):
        blocks = ss.reconstruct(ss.read(folder / f"{name}_cs_meas_0_10.mat", spec), method).image
        canvas = np.zeros((24, 36, 33, 33))
        canvas[24 - down, across - 1] = blocks
        picture = np.rot90(canvas.swapaxes(1, 2).reshape(792, 1188))[198:462, 297:561]
        reference = read_image(folder / f"{name}.tif")
        scores = {(r, c): correlation(picture[r : r + 256, c : c + 256], reference) for r, c in np.ndindex(9, 9)}
        best = max(scores, key=scores.__getitem__)
        print(f"| ReconNet {name}, {method} | {scores[4, 4]:.3f} at (4, 4); {scores[best]:.3f} at {best} |")
        save(pictures, name, picture[4:260, 4:260], reference)


def haar_patterns(side: int, coarsest: int) -> np.ndarray:
    """The image of each coefficient of a pyramid, (side², side, side): even = (a − d)/√2 and odd = (a + d)/√2."""
    patterns, size = np.eye(side * side, dtype=np.float32).reshape(-1, side, side), coarsest
    while size < side:
        part = patterns[:, : 2 * size, : 2 * size]
        for view in (part, part.swapaxes(1, 2)):
            smooth, detail = view[:, :size] * 0.5**0.5, view[:, size:] * 0.5**0.5
            view[:, ::2], view[:, 1::2] = smooth - detail, smooth + detail
        size *= 2
    return patterns


def spirit(folder: Path, scratch: Path, pictures: Path | None) -> None:
    """The finest level was not measured, so the patterns are even over 2×2 pixels, and a whole basis at 64×64."""
    with warnings.catch_warnings(action="ignore"):
        stored = read_mat(folder / "Jaszczak_Haar_4_128x128.mat", ["W", "F"])
    np.savetxt(log := scratch / "haar.csv", stored["W"][:64, :64].ravel(), "%d")
    observation = ss.read(log, ss.SinglePixel(patterns=haar_patterns(64, 8), readings="differences"))
    picture = ss.reconstruct(observation, "lsqr").image.repeat(2, 0).repeat(2, 1)
    print(f"| SPIRIT Haar, lsqr | {correlation(picture, stored['F']):.3f} |")
    save(pictures, "spirit", picture, stored["F"])


def drift(scenes: np.ndarray, scratch: Path, method: str) -> None:
    """1,024 interleaved pairs after 16 blanks. The noise is the same in all, and the dark level is 20 % of the flux."""
    camera = ss.SinglePixel(count=1024, readings="interleaved", blanks=16)
    imager = ss.Reconstructor(camera, method)
    values, flux = np.tensordot(scenes, camera.matrix, ((1, 2), (1, 2))), scenes.sum(axis=(1, 2))[:, None]
    light = np.stack([flux + values, flux - values], axis=2).reshape(len(scenes), -1) / 2
    light = np.pad(light, ((0, 0), (16, 0)))
    time = np.linspace(0, 1, light.shape[1])
    gains = {"ramp": 1 + 0.1 * time, "warm-up": 0.9 + 0.1 * np.exp(-6 * time), "waves": 1 + 0.05 * np.sin(20 * time)}

    def scores(log: np.ndarray, **options: bool) -> np.ndarray:
        np.savetxt(path := scratch / "log.csv", log, delimiter=",")
        with warnings.catch_warnings(action="ignore"):
            return psnr(imager(ss.read(path, camera, **options)).image.reshape(scenes.shape), scenes)

    print(f"\n{method}, {len(scenes)} images: PSNR in dB, then the mean loss (worst image; mean without correction)\n")
    print(f"| SNR | noise enters | clean | {' | '.join(gains)} |\n|---|---|---|---|---|---|")
    for place, snr in product(("before the gain", "after it"), (0, 20, 40)):
        sigma = np.abs(values).mean(axis=1, keepdims=True) * 10 ** (-snr / 20) / 2**0.5
        noise = sigma * np.random.default_rng(snr).standard_normal(light.shape)
        clean, cells = scores(light + noise), []
        for gain in gains.values():
            log = light * gain + flux / 5 + noise * (1 if place == "after it" else gain)
            loss, plain = clean - scores(log), clean - scores(log, drift=False)
            cells.append(f"{loss.mean():.3f} ({loss.max():.3f}; {plain.mean():.2f})")
        print(f"| {snr} dB | {place} | {clean.mean():.2f} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("real", type=Path)
    parser.add_argument("--images", type=Path)
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--method", default="wiener")
    parser.add_argument("-o", "--output", type=Path)
    given = parser.parse_args()
    paths = list_images(given.images)[: given.count] if given.images else []
    photographs = [read_image(path) for path in paths] or [skimage.data.camera() / 255]
    with tempfile.TemporaryDirectory() as scratch:
        print("| Data | Correlation with the reference |\n|---|---|")
        reconnet(given.real / "reconnet", Path(scratch), given.method, given.output)
        spirit(given.real / "spirit", Path(scratch), given.output)
        drift(
            np.stack([fit_image(each, (64, 64))[0] for each in photographs]).astype(float), Path(scratch), given.method
        )


if __name__ == "__main__":
    main()
