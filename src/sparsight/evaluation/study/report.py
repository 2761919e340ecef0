"""A study's results as one self-contained HTML page, and as a CSV file."""

import csv
from pathlib import Path

from sparsight.evaluation import plots
from sparsight.evaluation.names import cell
from sparsight.evaluation.report import write_page
from sparsight.evaluation.study.run import EXAMPLES, METRICS, Outcome
from sparsight.files.atomic import atomic_output


def write_study(page: Path, table: Path, outcome: Outcome) -> None:
    names, by_method = [case.name for case in outcome.cases], list(zip(*outcome.rows, strict=True))
    with atomic_output(table) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["case", "method", "image", *METRICS])
        for name, rows in zip(names, outcome.rows, strict=True):
            for row in rows:
                for image, scores in enumerate(zip(*row.scores.values(), strict=True)):
                    writer.writerow([cell(name), cell(row.label), image, *(f"{score:.6g}" for score in scores)])
    write_page(
        page,
        "study.html",
        outcome=outcome,
        metrics={metric: plots.TITLES[metric] for metric in METRICS},
        symbols=[plots.symbol(method) for method in range(len(by_method))],
        trends={
            metric: plots.trend(metric, names, [[row.mean(metric) for row in rows] for rows in by_method])
            for metric in METRICS
        },
        curves=[
            plots.learning_curves({method: row.curve for method, row in enumerate(rows) if len(row.curve)})
            for rows in outcome.rows
        ],
        examples=EXAMPLES,
    )
