"""The report of a comparison: one HTML file that needs no other file, no network and no script."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from sparsight import __version__
from sparsight.errors import visible
from sparsight.evaluation import gallery, plots, wording
from sparsight.evaluation.names import cell, level_name
from sparsight.evaluation.result import Evaluation
from sparsight.evaluation.statistics import METRICS
from sparsight.evaluation.table import COVERAGE_FACTOR
from sparsight.files.atomic import atomic_output
from sparsight.instruments.identity import instrument_fields


def write_report(path: Path, evaluation: Evaluation, examples: Sequence[gallery.Example]) -> None:
    table, count = evaluation.table, len(evaluation.methods)
    curves = {
        metric: plots.noise_curve(
            metric,
            table.levels,
            [[getattr(each, metric) for each in evaluation.summary[method::count]] for method in range(count)],
        )
        for metric in (METRICS if len(table.levels) > 1 else ())
    }
    distributions = [
        {
            metric: plots.distribution(metric, rows[metric], table.labels)
            for metric in METRICS
            if np.isfinite(rows[metric]).any()
        }
        for rows in table.scores.swapaxes(0, 1)
    ]
    write_page(
        path,
        "evaluation.html",
        evaluation=evaluation,
        table=table,
        instrument=instrument_fields(evaluation.instrument)[0],
        metrics={metric: plots.TITLES[metric] for metric in METRICS},
        symbols={label: plots.symbol(method) for method, label in enumerate(table.labels)},
        usual_level=gallery.usual_level(table.levels),
        curves=curves,
        distributions=distributions,
        examples=examples,
        error_limit=gallery.error_limit(examples),
        error_scale=gallery.error_picture(np.linspace(-1, 1, 256)[None], 1),
        coverage_factor=COVERAGE_FACTOR,
    )


def write_rows(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """A CSV file in which text stays text for a spreadsheet, and what is unknown is empty."""

    def shown(value: object) -> object:
        if isinstance(value, float | np.floating):
            return "" if np.isnan(value) else f"{value:.6g}"
        return cell(value) if isinstance(value, str) else value

    plain = all(value.isascii() for row in rows for value in row.values() if isinstance(value, str))
    with (
        atomic_output(path) as temporary,
        temporary.open("w", newline="", encoding="utf-8" if plain else "utf-8-sig") as file,
    ):
        csv.writer(file).writerows([rows[0], *(map(shown, row.values()) for row in rows)])


def write_page(path: Path, template: str, **contents: object) -> None:
    page = _environment().get_template(template).render(version=__version__, **contents)
    with atomic_output(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("sparsight.evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    texts = (wording.number, wording.interval, wording.duration, wording.budget, level_name)
    environment.filters |= {each.__name__: each for each in (*texts, gallery.picture, gallery.error_picture)}
    return environment


def _shown(value: object) -> object:
    if not isinstance(value, str) or isinstance(value, Markup) or value.isprintable():
        return value
    return visible(value)
