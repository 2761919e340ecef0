"""`sparsight train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from sparsight.cli.console import counted, progress, say, warn
from sparsight.cli.log_flags import DEFAULT_LOG, LogFlags
from sparsight.cli.options import Output, parse_settings
from sparsight.errors import InputError

if TYPE_CHECKING:
    from sparsight.training.loop import Progress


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
    from contextlib import ExitStack

    from sparsight.files.instrument_spec import read_instrument
    from sparsight.files.pairs import Log
    from sparsight.training import api
    from sparsight.training.log import RunFiles

    if (images is None) == (pairs is None) or (measurements is not None and images is None):
        raise InputError("training takes --images, --images with --measurements, or --pairs: give one of the three")
    if (stated := log.options().stated) and measurements is None:
        raise InputError(f"--{stated[0]} describes the file of --measurements: give that file, or leave it out")
    recorded = (Log(measurements, log.options()), images) if measurements and images else pairs
    options = parse_settings(settings, api.train) | ({} if minutes is None else {"minutes": minutes})
    named, files = log.options().applied(None if instrument is None else read_instrument(instrument)), RunFiles(output)
    with ExitStack() as bars:
        stage, update = "", None

        def show(state: "Progress") -> None:
            nonlocal stage, update
            if state.note:
                say(state.note)
            if state.stage != stage or update is None:
                bars.close()
                if state.step:
                    say(
                        f"Resuming at step {state.step:,}, {state.seconds / 60:.1f} minutes in, from {files.checkpoint}"
                    )
                stage, update = state.stage, bars.enter_context(progress(state.stage.capitalize(), 1))
            update(state.done, f"step {state.step:,}, validation {state.psnr:.2f} dB" if stage == "training" else "")

        try:
            imager = api.train(
                None if recorded else images,
                named,
                pairs=recorded,
                method=method,
                model=parent,
                recipe=recipe,
                output=output,
                progress=show,
                **options,
            )
        except KeyboardInterrupt:
            if files.checkpoint.exists():
                say(f"The run is kept in {files.checkpoint}: repeat the command to resume it.")
            raise

    record = imager.training or {}
    say(
        f"Trained {imager.method} for {counted(record['steps'], 'step')} in {record['minutes']:.1f} minutes. "
        f"PSNR on {counted(record['validation_images'], 'held-out image')}: "
        f"{record['starting_psnr']:.2f} dB before, {record['validation_psnr']:.2f} dB after."
    )
    if record["best_step"] == 0:
        warn("training did not improve on the starting weights, so the model holds those: train for longer")
    say(f"Wrote {files.model}, {files.table} and {files.plot}")
