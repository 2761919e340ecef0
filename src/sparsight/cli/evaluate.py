"""`sparsight evaluate`."""

import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from sparsight.cli.console import counted, progress, say, say_json, warn
from sparsight.cli.options import Device, Flag, Json, Output, parse_settings

if TYPE_CHECKING:
    from sparsight.evaluation.result import Evaluation


def evaluate(
    *,
    images: Path,
    output: Output,
    instrument: str | None = None,
    method: list[str] | None = None,
    model: list[str] | None = None,
    settings: Annotated[list[str] | None, Parameter(name="--set")] = None,
    snr: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None,
    seed: int = 0,
    limit: int | None = None,
    give_sigma: Flag = False,
    device: Device = None,
    overwrite: Flag = False,
    as_json: Json = False,
) -> None:
    """Compare methods on the same measurements of a folder of images. The same command resumes an interrupted run.

    Args:
        images: A folder of true images.
        output: The folder for scores.csv and report.html; it is made if need be.
        instrument: spider, single-pixel, or an instrument's TOML file. The default is a model file's, or else spider.
        method: A method, with any settings of its own: wiener, or primal-dual,strength=2,label=smooth. Repeat for more.
            With no --method or --model: pseudo-inverse, primal-dual, wiener and the shipped natural models.
        model: A .safetensors file, or the name of shipped weights for the learned methods. Repeat for more.
        settings: A setting, as KEY=VALUE, for every method that has it; repeat for more.
        snr: Signal-to-noise ratios in dB, such as -5 10 30 inf. The default is 30.
        seed: An image's noise depends on this and on its file name alone.
        limit: Use only the first so many images.
        give_sigma: Tell the methods the true noise. By default they estimate it.
        overwrite: Start afresh, replacing any results in the folder.
    """
    from sparsight.evaluation import api
    from sparsight.evaluation.record import Folder

    levels, folder = snr or [30.0], Folder(output, overwrite)
    options = {"images": images, "instrument": instrument, "method": method, "model": model, "set": settings}
    options |= {"snr": [f"{each:.15g}" for each in levels]}
    command = _command(options, seed=seed, limit=limit, give_sigma=give_sigma, device=device, output=output)
    with ExitStack() as bars:
        stage, update, start, rows = "", None, 0, 0

        def show(state: api.Progress) -> None:
            nonlocal stage, update, start, rows
            if state.stage != stage or update is None:
                bars.close()
                stage, start = state.stage, state.done
                if start and not as_json:
                    say(f"Keeping {start:,} of {counted(state.total, 'row')} from an earlier run in {output}")
                update = bars.enter_context(progress(stage.capitalize(), max(1, state.total - start)))
            rows = state.done if stage == "scoring" else rows
            update(state.done - start, f"{state.done:,} of {state.total:,}")

        try:
            evaluation = api.evaluate(
                images,
                instrument,
                method or (),
                model or (),
                snr=levels,
                seed=seed,
                limit=limit,
                give_sigma=give_sigma,
                device=device,
                output=output,
                overwrite=overwrite,
                command=command,
                progress=show,
                **parse_settings(settings, api.evaluate),
            )
        except KeyboardInterrupt:
            if rows:
                again = "repeat the command without --overwrite" if overwrite else "repeat the command"
                warn(f"{folder.csv} keeps the {counted(rows, 'finished row')}: {again} to carry on")
            raise

    for text in evaluation.warnings:
        warn(text)
    if as_json:
        say_json(evaluation.fields() | {"written": [str(folder.csv), str(folder.report)]})
        return
    _say_summary(evaluation)
    say(f"Wrote {folder.csv} and {folder.report}")


def _command(first: dict[str, Any], **rest: Any) -> str:
    """The command line that gives these results again."""
    words = ["sparsight", "evaluate"]
    for key, given in (first | rest).items():
        option = f"--{key.replace('_', '-')}"
        for value in given if isinstance(given, list) else [given]:
            if isinstance(value, bool) or value is None:
                words += [option] if value else []
            else:
                words += [f"{option}={value}"] if str(value).startswith("-") else [option, str(value)]
    return shlex.join(words)


def _say_summary(evaluation: "Evaluation") -> None:
    from sparsight.evaluation.names import level_name
    from sparsight.evaluation.statistics import METRICS
    from sparsight.evaluation.wording import duration, interval

    lines = [["method", "noise", "PSNR (dB)", "SSIM", "RMSE", "chi-squared", "per frame"]]
    for each in evaluation.summary:
        scores = [interval(getattr(each, metric), metric) for metric in METRICS]
        scores[0] += f" ({each.psnr.infinite:,} exact)" if each.psnr.infinite and each.psnr.count else ""
        lines.append([each.method, level_name(each.snr), *scores, duration(each.seconds)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for label, *cells in lines:
        say("  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))
    count = len(evaluation.table.images)
    intervals = "; ± is half the 95 % confidence interval" if count > 1 else ""
    told = "told" if evaluation.sigma_given else "not told"
    say(f"{counted(count, 'image')}{intervals}. The methods were {told} the true sigma.")
