"""The search of one frame for faults: take out the most significant, and look again."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from sparsight.methods.checks.offset import SIGNIFICANT, fit_offset
from sparsight.methods.checks.outliers import MOST_OUTLIERS, worst_outliers
from sparsight.methods.checks.plausibility import carries_image
from sparsight.methods.checks.scenes import is_light, lost_only_a_bright_pixel, lost_only_ripples, restores_light
from sparsight.physics.frames import Frames
from sparsight.physics.wiener.filter import WienerFilter
from sparsight.physics.wiener.posterior import Posterior

_ROUNDS = 30
# A constant and one wrong sample can look alike. The constant is preferred if it explains this share as much.
_PREFERENCE = 0.8
# Photographs may have a handful of surprising samples, without which they would keep this share of their variance.
_HANDFUL, _LITTLE_LOST = 5, 0.8


@dataclass(frozen=True)
class Faults:
    """A frame's `outliers`, (M,), and `offset`. `rest` is the frame without them, divided by `scale`."""

    wiener: WienerFilter
    rest: Frames
    outliers: Tensor
    offset: float = 0.0
    scale: float = 1.0

    def plus(self, samples: Tensor, offset: float = 0.0) -> "Faults":
        """With more outliers, given as indices, and more of an offset in the units of `rest`."""
        outliers = self.outliers.index_fill(0, samples, True)
        rest, factor = replace(self.rest, values=self.rest.values - offset).without(outliers[None])
        return Faults(self.wiener, rest, outliers, self.offset + self.scale * offset, self.scale * factor)

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.wiener, self.rest)

    def images_since(self, earlier: "Faults") -> tuple[Tensor, Tensor]:
        """The Wiener images of an `earlier` rest and of this one, both smoothed for this one's noise."""
        images = []
        for each in (earlier, self):
            posterior = each.posterior
            image = self.wiener.exact(posterior.values, self.posterior.noise, each.rest.unflagged).image[0]
            images.append(each.scale / earlier.scale * (posterior.level + posterior.contrast * image))
        return images[0], images[1]


def search(wiener: WienerFilter, frame: Frames, sees_offset: bool) -> tuple[Faults, bool]:
    """The faults, and whether doubt is left: samples that may be either outliers or the scene, or negative light.

    Faults that no scene could give are `certain`. Others count only if the search never reaches the scene.
    """
    none = certain = found = Faults(wiener, frame, torch.zeros_like(frame.values[0], dtype=torch.bool))
    for _ in range(_ROUNDS):
        outliers = worst_outliers(found.posterior)
        if sees_offset:
            offset, significance = map(float, fit_offset(found.posterior))
            if significance > max(SIGNIFICANT, _PREFERENCE * outliers.worst):
                shifted = found.plus(outliers.samples[:0], offset)
                if carries_image(shifted.posterior) and not lost_only_a_bright_pixel(*shifted.images_since(found)):
                    certain = found = shifted
                    continue
        if not len(outliers.samples):
            # Readings that are out of step can pass for faults, but what they leave is not light.
            return found, found is not none and not wiener.redundant and not is_light(found.images_since(found)[0])
        found = found.plus(outliers.samples)
        if found.outliers.float().mean() > MOST_OUTLIERS:
            return none, True
        if outliers.certain:
            certain = found
            continue
        before, after = found.images_since(certain)
        if restores_light(before, after):
            certain = found
        elif not lost_only_ripples(before, after, len(found.outliers)):
            matters = after.var() < _LITTLE_LOST * before.var() or found.outliers.sum() > _HANDFUL
            return certain, bool(matters) and not wiener.redundant
    return certain, True
