"""`study` takes a recipe and a split of images, and gives scores and a report."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from sparsight.evaluation.study.data_set import DataSet, SplitSource
from sparsight.evaluation.study.recipe import read_recipe
from sparsight.files.atomic import check_output, exclusive, output_folder
from sparsight.files.reading import PathLike

if TYPE_CHECKING:
    from sparsight.evaluation.study.result import Study


def study(
    recipe: PathLike,
    images: SplitSource,
    output: PathLike | None = None,
    *,
    paper: bool = False,
    steps: int | None = None,
    progress: Callable[[int, int, str], None] = lambda done, total, status: None,
) -> "Study":
    """Train the methods of a `recipe`, a TOML file, on equal budgets, and compare them in each of its cases.

    `images` is a folder with train/ and test/ or with train.npz and test.npz, or else a pair (train, test) or a mapping
    of folders or arrays. `paper` takes the paper's full schedule, and `steps` replaces each model's budget.

    An `output` folder gets a page and a CSV file, named after the recipe. It also keeps finished scores, so that the
    same call carries on after an interruption.
    """
    path = Path(recipe)
    plan = read_recipe(path, paper, steps)
    cases = plan.cases()
    finished, files = None, []
    if output is not None:
        finished, files = Path(output, "finished"), [Path(output, path.stem + suffix) for suffix in (".html", ".csv")]

    with ExitStack() as stack:
        if finished is not None:
            stack.enter_context(output_folder(finished))
            for file in files:
                check_output(file, [path])
            stack.enter_context(exclusive(files[0], finished / f".{path.stem}.lock"))
        pairs = max(case.pairs for case in cases)
        data = {shape: DataSet.read(images, shape, pairs) for shape in {case.instrument.shape for case in cases}}

        # torch and pandas load only once the images have been read, so a bad one is reported at once.
        from sparsight.evaluation.study.result import EXAMPLES, CaseResult, Study
        from sparsight.evaluation.study.training_runs import TrainingRuns

        runs, results = TrainingRuns(plan, finished), []
        total = len(cases) * len(plan.methods)
        for number, case in enumerate(cases):
            data_set, methods = data[case.instrument.shape], []
            for place, method in enumerate(plan.methods):
                progress(number * len(plan.methods) + place, total, f"{case.name}: {method.label}")
                methods += runs.results(case, method, data_set)
            results.append(CaseResult(case.name, data_set.test[:EXAMPLES], methods))

        found = Study(plan, results, files)
        if files:
            from sparsight.evaluation.study.report import write_study

            write_study(found)
    return found
