"""The report of a study is one HTML page and a CSV file."""

from sparsight.evaluation.output import plots
from sparsight.evaluation.output.csv_file import write_table
from sparsight.evaluation.output.page import write_page
from sparsight.evaluation.study.result import METRICS, Study


def write_study(study: Study) -> None:
    page, table = study.files
    write_table(table, study.scores)
    names = [case.name for case in study.cases]
    by_method = list(zip(*(case.methods for case in study.cases), strict=True))
    write_page(
        page,
        "study.html",
        study=study,
        metrics={metric: plots.TITLES[metric] for metric in METRICS},
        symbols=[plots.symbol(method) for method in range(len(by_method))],
        trends={
            metric: plots.trend(metric, names, [[each.mean(metric) for each in results] for results in by_method])
            for metric in METRICS
        },
        curves=[
            plots.learning_curves({method: each.curve for method, each in enumerate(case.methods) if len(each.curve)})
            for case in study.cases
        ],
    )
