"""A study's results as one self-contained HTML page, and as a CSV file."""

from pathlib import Path

from sparsight.evaluation import plots
from sparsight.evaluation.report import write_page, write_rows
from sparsight.evaluation.study.run import EXAMPLES, METRICS, Outcome


def write_study(page: Path, table: Path, outcome: Outcome) -> None:
    names, by_method = [case.name for case in outcome.cases], list(zip(*outcome.rows, strict=True))
    write_rows(
        table,
        [
            {"case": name, "method": row.label, "image": image, **dict(zip(METRICS, scores, strict=True))}
            for name, rows in zip(names, outcome.rows, strict=True)
            for row in rows
            for image, scores in enumerate(zip(*row.scores.values(), strict=True))
        ],
    )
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
