"""One layout after another, on the same scenes at the same noise."""

import os
from typing import Any

import numpy as np
import torch

from sparsight.data.observation import Observation
from sparsight.errors import InputError
from sparsight.evaluation.design.forecast import Forecast
from sparsight.instruments.spider import Spider
from sparsight.methods.models import find_model, read_model
from sparsight.methods.reconstructor import Reconstructor
from sparsight.methods.wiener.method import Posterior
from sparsight.metrics import psnr, ssim
from sparsight.physics.fourier.physics import operator
from sparsight.physics.frames import normalise
from sparsight.physics.simulate import noise_level, simulate, unit_noise
from sparsight.physics.wiener.filter import WienerStep


class Trial:
    """Forecasts are for the scenes' median contrast, as the `first` layout measures it, and their median noise."""

    def __init__(
        self,
        first: Spider,
        truths: np.ndarray,
        snr: float,
        seed: int,
        model: str | os.PathLike[str],
        device: str | None,
    ) -> None:
        self._truths, self._seed, self._model, self._device = truths, seed, model, device
        if (stored := read_model(find_model(model, "wiener-net"))).method != "wiener-net":
            raise InputError(f"{model}: it is a model for {stored.method}: give weights of wiener-net")
        Reconstructor(first, model=stored, device=device)
        clean = (transform := operator(first))(truths)
        self._sigma = noise_level(clean, snr).numpy()
        frames, scale = normalise(Observation(clean.numpy(), first, self._sigma), slice(None), torch.device("cpu"))
        contrast = Posterior(WienerStep(first, transform), frames).contrast.numpy() * scale
        self._contrast = float(np.median(contrast[np.ptp(truths, axis=(1, 2)) > 0]))

    def noise(self, spider: Spider, observation: Observation | None = None) -> float:
        """A sample's variance, for a scene of unit contrast."""
        sigma = np.asarray((observation or self._observe(spider)).sigma)
        return float(np.median(sigma) / self._contrast) ** 2

    def run(self, spider: Spider) -> tuple[dict[str, Any], tuple[str, ...]]:
        """The fields of a `Layout`, and the method's warnings. It is not told the noise."""
        observation = self._observe(spider)
        result = Reconstructor(spider, "wiener-net", self._model, device=self._device)(observation.values)
        forecast = Forecast(spider, self.noise(spider, observation))
        signal = np.sqrt(np.square(np.abs(observation.values)).mean(axis=1, keepdims=True))
        return {
            "snr": float(20 * np.log10(np.median(signal / (np.asarray(observation.sigma) + 1e-30)))),
            "modes": forecast.modes,
            "expected_psnr": float(-10 * np.log10(self._contrast**2 * max(forecast.error, 1e-12))),
            "scores": {metric.__name__: metric(result.image, self._truths) for metric in (psnr, ssim)},
            "example": result.image[0],
        }, result.warnings

    def _observe(self, spider: Spider) -> Observation:
        observation = simulate(spider, self._truths, None, self._seed)
        if spider.photons:
            return observation
        noise = unit_noise(np.random.default_rng(self._seed), observation.values.shape, is_complex=True)
        return Observation(observation.values + self._sigma * noise, spider, self._sigma)
