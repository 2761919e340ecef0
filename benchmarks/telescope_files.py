"""Image real telescope files with default settings, and time a million visibilities beside ducc0.

    python benchmarks/telescope_files.py FOLDER -o PICTURES
    python benchmarks/telescope_files.py --speed

FOLDER holds the 3C 84, M87, contest and M31 files that are named below. `--speed` needs `pip install ducc0`.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import scipy.ndimage
import scipy.signal
import torch
from astropy.io import fits
from timing import in_turns

import sparsight as ss
from sparsight.data.sky_image import Beam, SkyImage

MICROARCSECOND = np.pi / 648e9


def against_clean(image: SkyImage, folder: Path) -> str:
    """The model, convolved with the reference's beam, is sampled at the reference's pixels."""
    reference, header = fits.getdata(folder / "3C84_vlba_2010-11-01_clean.fits", header=True)
    cell = np.degrees(image.sky.cell)
    beam = Beam(header["BMAJ"] / cell, header["BMIN"] / cell, header["BPA"])
    smooth = scipy.signal.fftconvolve(image.model, beam.kernel(1000), "same")
    rows, columns = np.indices(reference.shape[-2:]) + 1
    north, east = (rows - header["CRPIX2"]) * header["CDELT2"], (columns - header["CRPIX1"]) * header["CDELT1"]
    found = scipy.ndimage.map_coordinates(smooth, [len(smooth) // 2 + north / cell, len(smooth) // 2 - east / cell])
    return f"correlation with CLEAN {np.corrcoef(found.ravel(), reference.ravel())[0, 1]:.4f}"


def ring(image: SkyImage, folder: Path) -> str:
    """The circle near the middle whose median brightness most exceeds that of its centre."""
    turns, step = np.linspace(0, 2 * np.pi, 60), image.sky.cell / MICROARCSECOND
    smooth = scipy.ndimage.spline_filter(image.model)

    def brightness(row: float, column: float, radius: float) -> float:
        places = len(smooth) // 2 + np.array([row + radius * np.sin(turns), column + radius * np.cos(turns)]) / step
        return np.median(scipy.ndimage.map_coordinates(smooth, places, prefilter=False))

    shifts = range(-30, 31, 2)
    row, column, radius = max(
        ((r, c, d) for r in shifts for c in shifts for d in range(5, 41)),
        key=lambda each: brightness(*each) - brightness(*each[:2], 0),
    )
    depth = brightness(row, column, 0) / brightness(row, column, radius)
    return f"a ring {2 * radius} µas across, whose centre has {depth:.2f} of its brightness"


FILES = {
    "3C84_vlba_2010-11-01.uvfits": ({}, against_clean),
    "M87_eht_2017-04-11_selfcal.uvfits": ({}, ring),
    "M87_eht_2017-04-11_netcal.uvfits": ({}, None),
    "contest-2004-obj2.oifits": ({}, None),
    "M31_purify_simulated.vis": ({"uv_unit": "pixel"}, None),
}


def real_files(folder: Path, output: Path) -> None:
    output.mkdir(parents=True, exist_ok=True)
    for name, (options, check) in FILES.items():
        result = ss.reconstruct(observation := ss.read(folder / name, **options))
        ss.write_sky(output / f"{name}.png", image := ss.restore(observation, result))
        verdict = "converged" if result.converged else "not converged" if result.fits else "no image fits"
        found = f"{len(image.model)}², flux {image.model.sum():.3g}, chi-squared {result.chi2:.3g}, {verdict}"
        print(f"{name}: {found}, {result.seconds:.1f} s; {check(image, folder) if check else 'see the picture'}")


def speed() -> None:
    import ducc0

    generator, shape, threads = np.random.default_rng(0), (1024, 1024), torch.get_num_threads()
    print(f"1024×1024, {threads} threads. Dirty images include their set-up; ducc0 has epsilon 1e-5")
    for count in (300_000, 1_000_000, 10_000_000):
        uv = generator.normal(0, 0.8, (count, 2)).clip(-3.1, 3.1)
        values = (np.exp(-1j * uv @ [40, -90]) / 1024 + generator.normal(0, 1e-3, count)).astype(np.complex64)
        points, grid = np.ascontiguousarray(uv[:, ::-1], np.float32), np.empty(shape, np.complex64)

        def ours(uv: np.ndarray = uv, values: np.ndarray = values) -> np.ndarray:
            return ss.reconstruct(ss.Observation(values, ss.Interferometer(uv, shape)), "dirty", device="cpu").image

        def theirs(points: np.ndarray = points, values: np.ndarray = values, grid: np.ndarray = grid) -> np.ndarray:
            return ducc0.nufft.nu2u(
                points=values, coord=points, forward=False, epsilon=1e-5, nthreads=threads, out=grid
            )

        start = time.perf_counter()
        image, first = ours(), time.perf_counter() - start
        times = in_turns({"ours": ours, "ducc0": theirs}, rounds=3, calls=2)
        gap = np.linalg.norm(image - grid.real / 1024) / np.linalg.norm(image)
        observation = ss.Observation(values, ss.Interferometer(uv, shape), 1e-3)
        short, long = (
            ss.reconstruct(observation, iterations=n, stop_early=False, device="cpu").seconds for n in (2, 22)
        )
        print(
            f"{count:>11,}: dirty {times['ours']:.0f} ms (first {1e3 * first:.0f}), ducc0 {times['ducc0']:.0f} ms, "
            f"ratio {times['ours'] / times['ducc0']:.2f}, difference {gap:.0e}; "
            f"primal-dual {(long - short) / 20:.3f} s an iteration; "
            f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("-o", "--output", type=Path, default=Path("pictures"))
    parser.add_argument("--speed", action="store_true")
    arguments = parser.parse_args()
    if arguments.folder:
        real_files(arguments.folder, arguments.output)
    if arguments.speed:
        speed()
