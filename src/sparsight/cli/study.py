"""This is the command `sparsight study`."""

from pathlib import Path

from sparsight.cli.console import progress_callback, say, warn
from sparsight.cli.options import Flag, Output


def study(
    recipe: Path,
    /,
    *,
    images: Path,
    output: Output,
    paper: Flag = False,
    steps: int | None = None,
) -> None:
    """Train several methods on equal budgets, and compare them across instruments, noise and numbers of pairs.

    Args:
        recipe: A study's TOML file, such as those in recipes/studies.
        images: A folder with train/ and test/, or with train.npz and test.npz.
        output: A folder for the report and the scores. Finished models' scores are kept there, so a run resumes.
        paper: Train on the paper's full schedule.
        steps: The updates of each model, in place of the recipe's budget.
    """
    from sparsight.evaluation.output.wording import interval, table_lines
    from sparsight.evaluation.study import api

    with progress_callback("Studying") as progress:
        found = api.study(recipe, images, output, paper=paper, steps=steps, progress=progress)
    for text in found.warnings:
        warn(text)
    for case in found.cases:
        rows = [
            [f"  {method.label}", interval(method.mean("rmse"), "rmse"), interval(method.mean("ssim"), "ssim")]
            for method in case.methods
        ]
        for line in table_lines([case.name, "RMSE", "SSIM"], rows):
            say(line)
    say(f"Wrote {' and '.join(map(str, found.files))}")
