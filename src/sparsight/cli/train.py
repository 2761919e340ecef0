"""This is the `sparsight train` command."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from sparsight.cli.console import StageBars, counted, say, warn
from sparsight.cli.log_flags import DEFAULT_LOG, LogFlags
from sparsight.cli.options import Output, parse_settings
from sparsight.errors import InputError

if TYPE_CHECKING:
    from sparsight.training.progress import Progress


def train(
    *,
    images: Path | None = None,
    measurements: Path | None = None,
    pairs: Path | None = None,
    output: Output,
    instrument: str | None = None,
    method: str | None = None,
    parent: Annotated[str | None, Parameter(name="--from")] = None,
    minutes: float | None = None,
    recipe: Path | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    log: LogFlags = DEFAULT_LOG,
) -> None:
    """Train a method on images, or on pairs. If a run is interrupted, the same command resumes it.

    Args:
        images: A folder of images like the scenes to come. A tenth, at most 64, are held out for validation.
        measurements: A table, .npy, .npz or .mat file with a frame for each of --images, in their natural order.
        pairs: An .npz file of measurements (n, ...) and images (n, H, W). The instrument is then optional.
        output: The model, a .safetensors file. A log (.log.csv) and a plot (.log.png) are written beside it.
        instrument: spider, single-pixel, or a TOML file. For images the default is that of --from, or spider.
        method: The default is wiener-net, or the method of --from or of the recipe. Pairs choose their own.
        parent: Start from these weights: a shipped name such as natural, or a model file.
        minutes: The time to train for. The default is the recipe's budget, or else 30.
        recipe: A TOML file of training settings.
        settings: A key of the recipe or a setting of the method, as KEY=VALUE; repeat for more.
    """
    from sparsight.files.instrument_spec import read_instrument
    from sparsight.files.pairs import Log, PairSource
    from sparsight.training import api
    from sparsight.training.run_files import RunFiles

    log_options = log.options()
    if (images is None) == (pairs is None) or (measurements is not None and images is None):
        raise InputError("training takes --images, --images with --measurements, or --pairs: give one of the three")
    if log_options.stated and measurements is None:
        option = log_options.stated[0]
        raise InputError(f"--{option} describes the file of --measurements: give that file, or leave it out")
    recorded: PairSource | None = pairs
    if measurements is not None and images is not None:
        recorded, images = (Log(measurements, log_options), images), None
    options = parse_settings(settings, api.train)
    if minutes is not None:
        options["minutes"] = minutes
    named = log_options.applied(None if instrument is None else read_instrument(instrument))
    files = RunFiles(output)

    with StageBars() as bars:
        try:
            imager = api.train(
                images,
                named,
                pairs=recorded,
                method=method,
                model=parent,
                recipe=recipe,
                output=output,
                progress=partial(_show, bars, files.checkpoint),
                **options,
            )
        except KeyboardInterrupt:
            if files.checkpoint.exists():
                say(f"The run is kept in {files.checkpoint}: repeat the command to resume it.")
            raise
    _summarise(imager.method, imager.training or {})
    say(f"Wrote {files.model}, {files.table} and {files.plot}")


def _show(bars: StageBars, checkpoint: Path, state: "Progress") -> None:
    if state.note:
        say(state.note)
    if state.stage != bars.stage:
        bars.start(state.stage)
        if state.step:
            say(f"Resuming at step {state.step:,}, {state.seconds / 60:.1f} minutes in, from {checkpoint}")
    status = f"step {state.step:,}, validation {state.psnr:.2f} dB" if state.stage == "training" else ""
    bars.update(state.done, status)


def _summarise(method: str, record: dict[str, Any]) -> None:
    say(
        f"Trained {method} for {counted(record['steps'], 'step')} in {record['minutes']:.1f} minutes. "
        f"PSNR on {counted(record['validation_images'], 'held-out image')}: "
        f"{record['starting_psnr']:.2f} dB before, {record['validation_psnr']:.2f} dB after."
    )
    if record["best_step"] == 0:
        warn("training did not improve on the starting weights, so the model holds those: train for longer")
