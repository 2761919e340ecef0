"""This is the command `sparsight design`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sparsight.cli.console import progress_callback, say, warn
from sparsight.cli.options import Device, Flag
from sparsight.errors import InputError


def design(
    layouts: Annotated[list[str] | None, Parameter(name="LAYOUT")] = None,
    /,
    *,
    images: Path,
    output: Annotated[Path, Parameter(name=["--output", "-o"])] = Path("design"),
    sweep: str | None = None,
    optimise: Annotated[Flag, Parameter(name=["--optimise", "--optimize"])] = False,
    rounds: int = 25,
    snr: Annotated[float, Parameter(allow_leading_hyphen=True)] = 30.0,
    limit: int = 50,
    model: str = "natural",
    seed: int = 0,
    device: Device = None,
) -> None:
    """Compare SPIDER layouts on the same scenes, or search for better baselines. Nothing is trained.

    Args:
        layouts: TOML files, or spider for the published layout (the default). The others are compared with the first.
        images: A folder of scenes.
        output: The folder for report.html, layouts.csv and scores.csv.
        sweep: Vary one key of one layout, such as spokes=25,36,37.
        optimise: Search from the first layout for the baselines with the lowest expected error; write optimised.toml.
        rounds: The most layouts that the search tries.
        snr: The first layout's signal-to-noise ratio in dB. The others get the same noise in each sample.
        limit: Use only this many images, the first in natural order.
        model: The weights of wiener-net: a shipped name, or a file.
        seed: Fixes the noise.
    """
    from sparsight.evaluation.design import api
    from sparsight.evaluation.output.wording import interval, table_lines
    from sparsight.settings import setting_value

    key, _, text = (sweep or "").partition("=")
    if sweep is not None and not (text and isinstance(setting_value(f"[{text}]"), list)):
        raise InputError(f"--sweep {sweep}: write a key and its values, such as spokes=25,36,37 or taper=true,false")
    with progress_callback("Comparing") as progress:
        found = api.design(
            layouts or [],
            images,
            sweep=None if sweep is None else (key.strip().replace("-", "_"), setting_value(f"[{text}]")),
            optimise=optimise,
            rounds=rounds,
            snr=snr,
            limit=limit,
            model=model,
            seed=seed,
            device=device,
            output=output,
            progress=progress,
        )
    for note in found.warnings:
        warn(note)
    first, rows = found.layouts[0], []
    for layout in found.layouts:
        modes = "n/a" if layout.modes is None else f"{layout.modes:,}"
        gain = "" if layout is first else interval(layout.mean("psnr", first), "psnr", "+")
        psnr, ssim = layout.mean("psnr").mean, layout.mean("ssim").mean
        rows.append([layout.name, modes, f"{layout.expected_psnr:.2f}", f"{psnr:.2f}", gain, f"{ssim:.3f}"])
    for line in table_lines(["layout", "modes", "expected (dB)", "wiener-net (dB)", "gain", "SSIM"], rows):
        say(line)
    say(f"Wrote {', '.join(api.output_names(optimise))} in {output}")
