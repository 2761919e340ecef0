"""`sparsight study`."""

from pathlib import Path

from sparsight.cli.console import progress, say, warn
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
    from sparsight.evaluation.study.plan import read_plan
    from sparsight.files.atomic import check_output, output_folder

    plan = read_plan(recipe, paper, None if steps is None else {"steps": steps})
    page, table = (output / f"{recipe.stem}{suffix}" for suffix in (".html", ".csv"))
    with output_folder(output), output_folder(kept := output / "finished"):
        for path in (page, table):
            check_output(path, [recipe])
        from sparsight.evaluation.study.report import write_study
        from sparsight.evaluation.study.run import METRICS, run_study
        from sparsight.evaluation.wording import interval

        with progress("Studying", 1) as update:
            outcome = run_study(plan, images, kept, update)
        write_study(page, table, outcome)

    width = max(len(row.label) for row in outcome.rows[0])
    for case, rows in zip(outcome.cases, outcome.rows, strict=True):
        say(case.name)
        for row in rows:
            scores = "  ".join(f"{metric.upper()} {interval(row.mean(metric), metric)}" for metric in METRICS)
            say(f"  {row.label:<{width}}  {scores}")
            if row.failure:
                warn(f"{case.name}, {row.label}: {row.failure}")
    say(f"Wrote {page} and {table}")
