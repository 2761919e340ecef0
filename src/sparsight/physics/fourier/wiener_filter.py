"""The Wiener filters of an interferometer."""

from collections.abc import Callable
from functools import cache

import numpy as np
from torch import Tensor

from sparsight.linalg.linear_maps import power
from sparsight.linalg.operator import Operator
from sparsight.physics.wiener.eigen_filter import LEAST_NULLITY, EigenFilter, Modes
from sparsight.physics.wiener.filter import PartialFilter, WienerFilter
from sparsight.physics.wiener.hyperparameters import NoiseEstimate
from sparsight.physics.wiener.prior import Prior


class _VisibilityFilter(WienerFilter):
    measures_brightness = False
    # A few short baselines hold nearly all the power, so this is already above the noise of most data.
    first_noise_share = 1e-3

    def _component_powers(self, values: Tensor) -> Tensor:
        return power(values)

    @property
    def _component_variances(self) -> np.ndarray:
        return self.variances.array


class FactorisedFilter(EigenFilter, _VisibilityFilter):
    """`factorise` gives the modes whose variance is above a cutoff."""

    refines = True

    def __init__(
        self, operator: Operator, prior: Prior, variances: np.ndarray, factorise: Callable[[float], Modes]
    ) -> None:
        super().__init__(operator, prior, variances)
        self.modes = factorise(self.cutoff)


class IterativeFilter(_VisibilityFilter):
    """For coverage that is too large to factorise. `redundant` may give a few samples that show the noise at once."""

    redundant = True

    def __init__(
        self, operator: Operator, prior: Prior, variances: np.ndarray, redundant: Callable[[], PartialFilter | None]
    ) -> None:
        super().__init__(operator, prior, variances)
        self._few = cache(redundant)

    def direct_noise(self, centred: Tensor, unflagged: Tensor | None) -> NoiseEstimate | None:
        few = self._few()
        if few is None or not isinstance(few.inner, EigenFilter) or few.inner.modes.nullity < LEAST_NULLITY:
            return None
        return few.inner.direct_noise(
            few.select(centred), None if unflagged is None else few.select(unflagged[None])[0]
        )
