"""The table of scores has a row for each case, image and method."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from sparsight.errors import visible

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]

# ±1.645 standard deviations hold 90 % of Gaussian errors.
COVERAGE_FACTOR = 1.645

METRICS = ("psnr", "ssim", "rmse", "chi2")
SCORES = (*METRICS, "coverage")
CALLS = ("forward_calls", "adjoint_calls")
# The columns that `evaluate` gives. The runner's rows also name their `case`, and hold the values' root mean square as
# `signal`.
COLUMNS = (
    *("image", "method", "snr"),
    *SCORES,
    *("sigma", "method_sigma", "seconds", "threads"),
    *CALLS,
    *("converged", "warnings"),
)


def score_table(rows: Iterable[Row]) -> "pd.DataFrame":
    """Put rows in a table. Text is escaped, because a file's name may hold bytes that pandas cannot store."""
    import pandas as pd

    return pd.DataFrame(
        {column: visible(value) if isinstance(value, str) else value for column, value in row.items()} for row in rows
    )
