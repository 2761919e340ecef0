"""What the results of a long file's parts add up to, without their images."""

from typing import Any

import numpy as np

from sparsight.cli.console import counted
from sparsight.data.result import Result

_PER_FRAME = {"sigma": float, "chi2": float, "converged": bool, "fits": bool, "plausible": bool}


class Totals:
    """Gathers the scalar fields of `Result`s, for frames whose leading axes come to `leading`."""

    def __init__(self, leading: tuple[int, ...]) -> None:
        self._per_frame = {name: np.empty(leading, kind) for name, kind in _PER_FRAME.items()}
        self._method, self._seconds = "", 0.0
        self.frames = 0
        self.warnings: list[str] = []

    def add(self, result: Result) -> None:
        """`result` is of the next frames, (n, H, W)."""
        first, self.frames = self.frames, self.frames + len(result.image)
        for name, column in self._per_frame.items():
            column.flat[first : self.frames] = getattr(result, name)
        whole = len(result.image) == self._per_frame["sigma"].size
        self.warnings += [text if whole else f"frames {first} to {self.frames - 1}: {text}" for text in result.warnings]
        self._method, self._seconds = result.method, self._seconds + result.seconds

    @property
    def status(self) -> int:
        """The exit status: 3 if there is a frame that no image fits."""
        return 0 if self._per_frame["fits"].all() else 3

    def fields(self) -> dict[str, Any]:
        return {
            "method": self._method,
            "frames": self.frames,
            **self._per_frame,
            "warnings": self.warnings,
            "seconds": self._seconds,
        }

    def summary(self, estimated: bool, unit: float) -> str:
        """Sigma is given in multiples of `unit`."""
        text = f"{self._method}: {counted(self.frames, 'frame')} in {self._seconds:.3g} s"
        known = np.isfinite(self._per_frame["chi2"])
        if not known.any():
            return text
        sigma, chi2 = (np.median(self._per_frame[name][known]) for name in ("sigma", "chi2"))
        median = "median " if self.frames > 1 else ""
        source = " (estimated)" if estimated else ""
        return f"{text}, {median}sigma {sigma / unit:.3g}{source}, {median}reduced chi-squared {chi2:.3g}"
