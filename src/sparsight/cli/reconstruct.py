"""`sparsight reconstruct`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from sparsight.cli.console import counted, progress_callback, say, say_json, warn
from sparsight.cli.log_flags import DEFAULT_SCAN, DEFAULT_SKY, ScanFlags, SkyFlags
from sparsight.cli.options import DEFAULT_IMAGER, Flag, ImagerOptions, Json, Output

if TYPE_CHECKING:
    from sparsight.workflows.reconstruction import Totals

_MAX_WARNINGS = 10


def reconstruct(
    files: Annotated[list[Path], Parameter(name="DATA")],
    /,
    *,
    output: Output,
    imager: ImagerOptions = DEFAULT_IMAGER,
    sigma: float | None = None,
    estimate_sigma: Flag = False,
    std: Path | None = None,
    as_json: Json = False,
    sky: SkyFlags = DEFAULT_SKY,
    log: ScanFlags = DEFAULT_SCAN,
) -> int:
    """Turn measurements into images.

    Args:
        files: An observation (.npz); one or more files of visibilities (UVFITS, OIFITS, a Measurement Set, UVH5, MIRIAD
            or a table); or, with --instrument or a --model file, bare values, a detector's log (.npy, .mat, .csv, .txt,
            .lvm, .tdms) or a blurred picture.
        output: The images: .npy, .fits or .tif (float32), or .png (one numbered file a frame, if there are several).
        sigma: The noise of a sample (the total, for a complex one). The default is the file's own, or else an estimate.
        estimate_sigma: Ignore the file's sigmas, and estimate the noise from the data.
        std: Also write the per-pixel error map to this file, in any of the output's formats.
    """
    from sparsight.files.reading import joint_name
    from sparsight.workflows.reconstruction import reconstruct_file

    options = dict(sky) | dict(log)
    options |= imager.keywords(reconstruct_file, reserved=options)
    with progress_callback("Reconstructing") as progress:
        totals = reconstruct_file(
            files, output, sigma=sigma, estimate_sigma=estimate_sigma, std=std, progress=progress, **options
        )

    data = joint_name(files)
    for text in totals.warnings[:_MAX_WARNINGS]:
        warn(f"{data}: {text}")
    if len(totals.warnings) > _MAX_WARNINGS:
        warn(f"{data}: and {len(totals.warnings) - _MAX_WARNINGS:,} more like these; --json lists them all")
    if as_json:
        say_json({name: value for name, value in vars(totals).items() if name != "sigma_unit"})
    else:
        for text in totals.notes:
            say(f"{data}: {text}")
        say(_summary(totals))
        for text in totals.written:
            say(f"Wrote {text}")
    return 0 if totals.fits.all() else 3


def _summary(totals: "Totals") -> str:
    import numpy as np

    text = f"{totals.method}: {counted(totals.frames, 'frame')} in {totals.seconds:.3g} s"
    known = np.isfinite(totals.chi2)
    if not known.any():
        return text
    sigma, chi2 = np.median(totals.sigma[known]) / totals.sigma_unit, np.median(totals.chi2[known])
    median = "median " if totals.frames > 1 else ""
    source = "" if totals.sigma_source in (None, "given") else f" (estimated: {totals.sigma_source})"
    return f"{text}, {median}sigma {sigma:.3g}{source}, {median}reduced chi-squared {chi2:.3g}"
