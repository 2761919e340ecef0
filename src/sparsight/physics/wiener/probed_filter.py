"""The Wiener filter of an operator that can only be applied."""

from sparsight.linalg.linear_maps import real_rows
from sparsight.linalg.operator import Operator
from sparsight.physics.wiener.filter import WienerFilter
from sparsight.physics.wiener.prior import Prior, variances_beside_mean


class ProbedFilter(WienerFilter):
    """The samples' variances come from their responses to seeded draws from the prior."""

    def __init__(self, operator: Operator, prior: Prior) -> None:
        responses = real_rows(prior.responses(operator, 32))
        super().__init__(operator, prior, variances_beside_mean(operator, responses.T / len(responses) ** 0.5))
