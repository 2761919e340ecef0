"""Transfer learning as in Mars et al. (section 6.7): from scratch, unchanged and fine-tuned, beside `primal-dual`.

    python benchmarks/transfer.py FOLDER -o RUNS [--minutes 3 | --paper]

FOLDER holds train/ and test/. Both are scored, so that overfitting shows, and each gets a report in RUNS. Models that
are already in RUNS are kept, so the same command carries on after an interruption.
"""

import argparse
from pathlib import Path

import sparsight as ss

METHODS = ("unet", "gunet", "wiener-net")
PAPER = Path(__file__).parents[1] / "recipes"
CASES = {"from scratch": (None, "mars2023.toml"), "fine-tuned": ("natural", "mars2023-transfer.toml")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=3, help="for each of the six runs")
    parser.add_argument("--paper", action="store_true", help="train on the paper's schedules instead")
    parser.add_argument("--limit", type=int, default=40, help="images scored of each split")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)

    entries: list[dict[str, object]] = [{"method": "primal-dual"}]
    for method in METHODS:
        entries.append({"method": method, "model": "natural", "label": f"{method}, unchanged"})
        for case, (parent, recipe) in CASES.items():
            path = options.output / f"{method}-{case.replace(' ', '-')}.safetensors"
            budget = {"recipe": PAPER / recipe} if options.paper else {"minutes": options.minutes, "snr": 30}
            if not path.exists():
                ss.train(options.folder / "train", method=method, model=parent, output=path, **budget)
            entries.append({"model": path, "label": f"{method}, {case}"})

    train, test = (
        ss.evaluate(options.folder / split, methods=entries, limit=options.limit, output=options.output / split).summary
        for split in ("train", "test")
    )
    print("| | images seen | train | test |\n|---|---|---|---|")
    for entry, *scores in zip(entries, train, test, strict=True):
        seen = f"{ss.load(path).training['images_seen']:,}" if isinstance(path := entry.get("model"), Path) else ""
        print(f"| {scores[0].method} | {seen} | " + " | ".join(f"{each.psnr.mean:.2f}" for each in scores) + " |")


if __name__ == "__main__":
    main()
