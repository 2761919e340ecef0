"""`sparsight reconstruct`."""

import math
import os
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from sparsight.cli.console import progress, say, say_json, warn
from sparsight.cli.log_flags import DEFAULT_SCAN, ScanFlags
from sparsight.cli.options import DEFAULT_IMAGER, Flag, ImagerOptions, Json, Output, check_sigma
from sparsight.cli.sky_flags import DEFAULT_SKY, SkyFlags
from sparsight.errors import InputError

_PIXELS_PER_PART = 2**22
_MAX_WARNINGS = 10


def reconstruct(
    data: Path,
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
        data: An observation (.npz); visibilities (UVFITS, OIFITS, a Measurement Set or a table); or, with --instrument
            or a --model file, bare values or a detector's log (.npy, .mat, .csv, .txt).
        output: The images: .npy, .fits or .tif (float32), or .png (one numbered file a frame, if there are several).
        sigma: The noise of a sample (the total, for a complex one). The default is the file's own, or else an estimate.
        estimate_sigma: Ignore the file's sigmas, and estimate the noise from the data.
        std: Also write the per-pixel error map to this file, in any of the output's formats.
    """
    import numpy as np

    from sparsight.cli.sky_output import SkyOutput, in_flux_per_beam
    from sparsight.cli.totals import Totals
    from sparsight.files.images.output import image_output
    from sparsight.files.observations import holds_visibilities, open_recording
    from sparsight.files.reading import reading

    check_sigma(sigma)
    if sigma is not None and estimate_sigma:
        raise InputError("--sigma and --estimate-sigma contradict each other: give one of them")
    named, default = imager.named_instrument(), imager.model_instrument()
    with reading(data, "file"):
        if (sigma is not None or estimate_sigma) and holds_visibilities(data, named or default):
            sky = replace(sky, errors="absolute")
    recording = open_recording(data, named, default, log.options(), sky.options())
    if sigma is not None or estimate_sigma:
        recording = replace(recording, sigma=None if sigma is None else np.array(sigma * recording.sigma_unit))
    _check_outputs([output] if std is None else [output, std], recording.frames, [data, *imager.inputs()])

    field = recording.instrument.shape
    shape, totals = (*recording.shape[:-1], *field), Totals(recording.shape[:-1])
    with ExitStack() as stack:
        on_sky = recording.sky is not None and recording.frames == 1
        with_axes = on_sky and output.suffix.lower() in (".fits", ".png")
        images = SkyOutput(output) if with_axes else stack.enter_context(image_output(output, shape))
        errors = None if std is None else stack.enter_context(image_output(std, shape, stretch=True))
        recording.check()
        update = stack.enter_context(progress("Reconstructing", recording.frames))
        update(0, "setting up")
        reconstructor = imager.build(recording.instrument, imager.device)
        for part in recording.parts(_PIXELS_PER_PART // math.prod(field)):
            update(totals.frames, f"{totals.frames:,} of {recording.frames:,} frames")
            result = reconstructor(part)
            if errors is not None:
                if result.std is None:
                    raise InputError(
                        f"{std}: {result.method} gives no error map: leave out --std, or use wiener or wiener-net"
                    )
                errors.add(result.std)
            if isinstance(images, SkyOutput):
                images.add(part, result)
            elif on_sky and result.weighting:
                images.add(in_flux_per_beam(part, result))
            else:
                images.add(result.image, result.std)
            totals.add(result)
        update(totals.frames, "saving")
        if isinstance(images, SkyOutput):
            images.save()

    totals.warnings[:0] = recording.warnings
    if totals.status and recording.sky is not None:
        totals.warnings.append("the usual causes are uncalibrated phases, and emission beyond the field (raise --size)")
    for text in totals.warnings[:_MAX_WARNINGS]:
        warn(f"{data}: {text}")
    if hidden := totals.warnings[_MAX_WARNINGS:]:
        warn(f"{data}: and {len(hidden):,} more like these; --json lists them all")
    written = [each.describe() for each in (images, errors) if each is not None]
    if as_json:
        say_json(totals.fields() | {"notes": recording.notes, "written": written})
        return totals.status
    for text in recording.notes:
        say(f"{data}: {text}")
    say(totals.summary(estimated=recording.sigma is None, unit=recording.sigma_unit))
    for text in written:
        say(f"Wrote {text}")
    return totals.status


def _check_outputs(outputs: list[Path], frames: int, inputs: list[Path]) -> None:
    from sparsight.files.atomic import check_output
    from sparsight.files.images.output import OUTPUT_SUFFIXES, output_paths

    taken: set[str] = set()
    for path in (path for output in outputs for path in output_paths(output, frames)):
        check_output(path, inputs, OUTPUT_SUFFIXES)
        if (place := os.path.realpath(path)) in taken:
            raise InputError(f"{path}: both the images and their error map would go there: give --std another name")
        taken.add(place)
