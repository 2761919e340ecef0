"""Score `wiener` and every shipped model on every test set, then across noise levels and layouts.

    python benchmarks/quality.py DATA

DATA holds natural/test, satellite/test, galaxy/test and real/radio_images. No method is told the noise.
"""

import argparse
from functools import partial
from pathlib import Path

import sparsight as ss
from sparsight.methods.models import shipped_models
from sparsight.methods.table import METHODS

SETS = ("natural/test", "satellite/test", "galaxy/test", "real/radio_images")
SHIPPED = [f"{method},model={name}" for method in METHODS for name in shipped_models(method)]


def table(columns: dict[str, list]) -> None:
    """A Markdown table of PSNR / SSIM, from each column's summaries."""
    print("\n| | " + " | ".join(columns) + " |\n|" + "---|" * (len(columns) + 1))
    for row in zip(*columns.values(), strict=True):
        cells = [f"{each.psnr.mean:.2f} / {each.ssim.mean:.3f}" for each in row]
        print(f"| {row[0].method} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--limit", type=int, default=40, help="images for the second table")
    options = parser.parse_args()
    table({name: ss.evaluate(options.data / name, methods=["wiener", *SHIPPED]).summary for name in SETS})

    cases = {f"{snr:g} dB": (ss.Spider(), snr) for snr in (10, 12.5, 20, 30, 40, 50)}
    cases |= {f"{spokes} spokes": (ss.Spider(spokes=spokes), 30) for spokes in (25, 45)}
    score = partial(ss.evaluate, options.data / SETS[0], methods=["wiener", "wiener-net"], limit=options.limit)
    table({name: score(spider, snr=snr).summary for name, (spider, snr) in cases.items()})


if __name__ == "__main__":
    main()
