"""`Method`: the contract between a way of making images and the rest of the package."""

from typing import ClassVar

from torch import nn

from sparsight.instruments.base import Instrument
from sparsight.instruments.transform import TransformSettings
from sparsight.physics.base import Physics, Weighting
from sparsight.physics.frames import Estimate, Frames
from sparsight.physics.wiener.filter import WienerFilter


class Method(nn.Module):
    """A method is set up once for an instrument, and then maps batches of `Frames` to an `Estimate`.

    - It asks `physics` what it can do, and never what it is. Slow work belongs in `__init__`, which runs on the CPU.
    - `forward` gets frames of unit root mean square, on any device, and answers on that device in their units.
      `Reconstructor` checks, scales and batches the data, and computes chi-squared.
    - A flagged sample has no effect, and a frame's image does not depend on the others in its batch.
    - Its `state_dict` holds its trained weights and nothing else. With `settings`, they rebuild it.
    """

    # Whether it takes frames in their own units, as a method that has learned those must.
    keeps_units: ClassVar[bool] = False
    # Whether its residual is noise wherever the data are right, so that outliers stand out of it.
    fits_to_noise: ClassVar[bool] = False
    # How many times the usual memory it needs for a pixel, by which batches are made smaller.
    memory_factor: ClassVar[int] = 1

    def __init__(self, instrument: Instrument, physics: Physics | None, settings: TransformSettings) -> None:
        super().__init__()
        self.instrument, self._physics, self.settings = instrument, physics, settings
        # The Wiener filter that it is built on, if any. Such a method's own residual shows whether the data fit.
        self.wiener: WienerFilter | None = None
        # For a weighted adjoint: the weighting and its robustness.
        self.weighting: tuple[Weighting, float] | None = None

    @property
    def physics(self) -> Physics:
        """Only a method whose row in the table `needs` nothing may be without it."""
        assert self._physics is not None
        return self._physics

    def forward(self, frames: Frames) -> Estimate:
        raise NotImplementedError
