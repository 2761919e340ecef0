"""This is the command `sparsight evaluate`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from sparsight.cli.console import StageBars, counted, say, say_json, warn
from sparsight.cli.options import Device, Flag, Json, Output, parse_settings

if TYPE_CHECKING:
    from sparsight.evaluation.api import Progress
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
    from sparsight.evaluation.record import OutputFolder

    levels, folder = snr or [30.0], OutputFolder(output)
    options = {"images": images, "instrument": instrument, "method": method, "model": model, "set": settings}
    options |= {"snr": [f"{each:.15g}" for each in levels]}
    command = _command(options, seed=seed, limit=limit, give_sigma=give_sigma, device=device, output=output)
    with _Bars(output, quiet=as_json) as bars:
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
                progress=bars.show,
                **parse_settings(settings, api.evaluate),
            )
        except KeyboardInterrupt:
            if bars.rows:
                again = "repeat the command without --overwrite" if overwrite else "repeat the command"
                warn(f"{folder.csv} keeps the {counted(bars.rows, 'finished row')}: {again} to carry on")
            raise

    for text in evaluation.warnings:
        warn(text)
    if as_json:
        say_json(evaluation.fields() | {"written": [str(folder.csv), str(folder.report)]})
        return
    _say_summary(evaluation)
    say(f"Wrote {folder.csv} and {folder.report}")


class _Bars(StageBars):
    """These bars also count the finished `rows`. Rows that were kept are left out of the time estimate."""

    def __init__(self, output: Path, quiet: bool) -> None:
        super().__init__()
        self._output, self._quiet = output, quiet
        self._kept = self.rows = 0

    def show(self, state: "Progress") -> None:
        if state.stage != self.stage:
            self._kept = state.done
            self.start(state.stage, max(1, state.total - state.done))
            if state.done and not self._quiet:
                say(f"Keeping {state.done:,} of {counted(state.total, 'row')} from an earlier run in {self._output}")
        if state.stage == "scoring":
            self.rows = state.done
        self.update(state.done - self._kept, f"{state.done:,} of {state.total:,}")


def _command(first: dict[str, Any], **rest: Any) -> str:
    """Quote the command line that gives these results again."""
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
    from sparsight.evaluation.output.wording import duration, interval, level_name, table_lines
    from sparsight.evaluation.score_table import METRICS

    rows = []
    for each in evaluation.summary:
        scores = [interval(getattr(each, metric), metric) for metric in METRICS]
        if each.psnr.infinite and each.psnr.count:
            scores[0] += f" ({each.psnr.infinite:,} exact)"
        rows.append([each.method, level_name(each.snr), *scores, duration(each.seconds)])
    for line in table_lines(["method", "noise", "PSNR (dB)", "SSIM", "RMSE", "chi-squared", "per frame"], rows):
        say(line)
    count = len(evaluation.images)
    intervals = "; ± is half the 95 % confidence interval" if count > 1 else ""
    told = "told" if evaluation.sigma_given else "not told"
    say(f"{counted(count, 'image')}{intervals}. The methods were {told} the true sigma.")
