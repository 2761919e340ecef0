"""Properties that hold for every kind of instrument, whatever its size and settings."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import sparsight as ss
from sparsight.instruments.kinds import KINDS, build_instrument

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=6)

SEEDS = st.integers(0, 2**16)
RANDOMS = SEEDS.map(np.random.default_rng)
SHAPES = st.tuples(st.integers(5, 14), st.integers(5, 14))
POWERS_OF_TWO = st.tuples(st.sampled_from([8, 16]), st.sampled_from([4, 8, 16]))
COUNTS = st.integers(12, 32)
LAYOUT = {"shape": SHAPES, "spokes": st.integers(3, 7), "lenslets": st.sampled_from([4, 6]), "bins": st.integers(2, 3)}


def interferometer(random, count, shape):
    return ss.Interferometer(random.uniform(-np.pi, np.pi, (count, 2)), shape)


def listed_hadamard(random, count, shape):
    return ss.SinglePixel(shape=shape, order=random.permutation(np.prod(shape))[:count])


def own_patterns(random, count, shape):
    return ss.SinglePixel(patterns=random.random((count, *shape)))


def convolution(random, size, shape):
    return ss.Convolution(random.random(size) ** 8, shape)


def real_function(random, shape):
    weights = torch.tensor(random.uniform(0.5, 2, shape))
    return ss.Custom(lambda x: (weights * x)[:, 1::2] + x[:, :-1:2], shape)


def complex_function(random, shape):
    screen = torch.tensor(np.exp(2j * np.pi * random.random(shape)))
    return ss.Custom(lambda x: torch.fft.fft2(screen * x)[:, :2], shape)


def learned(random, count, shape):
    model = {"matrix": random.standard_normal((count, *shape)), "offset": np.zeros(count), "gain": np.ones(count)}
    return build_instrument({"kind": "unknown", "shape": shape, "frame": (count,), **model})


# Each name starts with the instrument's kind.
INSTRUMENTS = {
    "spider": st.builds(ss.Spider, **LAYOUT),
    "spider with optics": st.builds(
        ss.Spider, **LAYOUT, taper=st.just(True), smearing=st.booleans(), total_flux=st.booleans()
    ),
    "interferometer": st.builds(interferometer, RANDOMS, COUNTS, SHAPES),
    "single-pixel Hadamard": st.builds(ss.SinglePixel, shape=POWERS_OF_TWO, count=COUNTS),
    "single-pixel listed Hadamard": st.builds(listed_hadamard, RANDOMS, COUNTS, POWERS_OF_TWO),
    "single-pixel random": st.builds(
        ss.SinglePixel, shape=SHAPES, count=COUNTS, patterns=st.sampled_from(["random-binary", "random-grey"])
    ),
    "single-pixel own": st.builds(own_patterns, RANDOMS, COUNTS, SHAPES),
    "convolution": st.builds(convolution, RANDOMS, st.tuples(st.integers(1, 20), st.integers(1, 20)), SHAPES),
    "custom real": st.builds(real_function, RANDOMS, SHAPES),
    "custom complex": st.builds(complex_function, RANDOMS, SHAPES),
    "unknown": st.builds(learned, RANDOMS, COUNTS, SHAPES),
}
every_instrument = pytest.mark.parametrize("name", INSTRUMENTS)


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def observe(instrument, random):
    """Noisy values of a smooth scene, and their uneven sigmas. `simulate` takes no instrument that was learned."""
    scene = 1 + random.standard_normal(instrument.shape).cumsum(0).cumsum(1) / 20
    clean = ss.operator(instrument)(scene).numpy()
    sigma = 0.05 * np.abs(clean).mean() * random.uniform(0.5, 2, instrument.count)
    return clean + sigma * random.standard_normal(instrument.count), sigma


def with_samples(instrument, places):
    """An instrument that takes only the samples at these places, in their order: of the same family, if it can be."""
    if isinstance(instrument, ss.SinglePixel) and instrument.walsh is not None:
        return ss.SinglePixel(shape=instrument.shape, order=instrument.walsh[places])
    if isinstance(instrument, ss.SinglePixel):
        return ss.SinglePixel(patterns=instrument.matrix[places])
    if instrument.has_coarser_scales:
        return ss.Interferometer(instrument.uv[places], instrument.shape)
    operator = ss.operator(instrument)
    return ss.Custom(lambda x: operator(x)[:, places], instrument.shape)


def test_every_kind_has_a_strategy():
    shipped = {kind for kind, each in KINDS.items() if each.__module__.startswith("sparsight.")}
    assert {name.split()[0] for name in INSTRUMENTS} == shipped


@every_instrument
@seeded
@given(data=st.data(), random=RANDOMS)
def test_the_adjoint_passes_the_dot_test(name, data, random):
    instrument = data.draw(INSTRUMENTS[name])
    assert instrument.kind == name.split()[0]
    operator, image = ss.operator(instrument), random.standard_normal(instrument.shape)
    real, imaginary = random.standard_normal((2, instrument.count))
    values, measured = real + 1j * imaginary if instrument.is_complex else real, operator(image).numpy()
    gap = np.vdot(measured, values).real - np.vdot(image, operator.adjoint(values).numpy())
    assert abs(gap) < 1e-5 * np.linalg.norm(measured) * np.linalg.norm(values)


@every_instrument
@seeded
@given(data=st.data(), random=RANDOMS, leading=st.sampled_from([(), (1,), (2, 3)]))
def test_what_is_written_is_read_back(name, tmp_path_factory, data, random, leading):
    instrument, path = data.draw(INSTRUMENTS[name]), tmp_path_factory.getbasetemp() / "written.npz"
    values, sigma = observe(instrument, random)
    values = random.uniform(1, 2, (*leading, 1)) * values
    written = ss.Observation(values, instrument, sigma, random.random(values.shape) < 0.2)
    ss.write(path, written)
    found = ss.read(path, instrument if isinstance(instrument, ss.Custom) else None)
    assert found.instrument == instrument
    assert found.values.shape == values.shape
    for field in ("values", "sigma", "flags"):
        np.testing.assert_allclose(*np.broadcast_arrays(getattr(found, field), getattr(written, field)), rtol=1e-6)


def errors(instrument, places, values, sigma, flags=None):
    """How far the images of all the samples are from those of an instrument with only the samples at `places`."""
    other = with_samples(instrument, places)
    # Each family's Wiener filter fits its prior in its own way, so that method is compared within one family.
    twin = with_samples(instrument, np.arange(instrument.count))
    found = {}
    for method, whole, chosen in (
        ("dirty", instrument, {}),
        ("lsqr", instrument, {"damping": 0.5, "tolerance": 1e-5}),
        ("wiener", twin, {}),
    ):
        expected = ss.Reconstructor(other, method, **chosen)(values[places], sigma[places]).image
        found[method] = error(ss.Reconstructor(whole, method, **chosen)(values, sigma, flags).image, expected)
    return found


@every_instrument
@seeded
@given(data=st.data(), random=RANDOMS)
def test_the_order_of_the_samples_does_not_matter(name, data, random):
    instrument = data.draw(INSTRUMENTS[name])
    found = errors(instrument, random.permutation(instrument.count), *observe(instrument, random))
    assert max(found.values()) < 1e-3


@every_instrument
@seeded
@given(data=st.data(), random=RANDOMS)
def test_flagging_equals_deleting(name, data, random):
    instrument = data.draw(INSTRUMENTS[name])
    flags = random.permutation(instrument.count) < instrument.count // 4
    values, sigma = (np.where(flags, np.nan, each) for each in observe(instrument, random))
    found = errors(instrument, np.flatnonzero(~flags), values, sigma, flags)
    assert max(found["dirty"], found["lsqr"]) < 1e-3
    # The weights by which the prior's level and contrast are fitted depend a little on the flagged samples' patterns.
    assert found["wiener"] < (5e-3 if instrument.has_coarser_scales else 0.05)


@every_instrument
@seeded
@given(data=st.data(), random=RANDOMS, exponent=st.floats(-25, 25), sigma_known=st.booleans())
def test_data_times_k_give_the_image_times_k(name, data, random, exponent, sigma_known):
    instrument, factor = data.draw(INSTRUMENTS[name]), 10**exponent
    values, sigma = observe(instrument, random)
    imager = ss.Reconstructor(instrument, data.draw(st.sampled_from(["wiener-net", "wiener"])))
    plain, scaled = (imager(k * values, k * sigma if sigma_known else None) for k in (1, factor))
    assert error(scaled.image.astype(float) / factor, plain.image) < 1e-3
    assert error(scaled.std.astype(float) / factor, plain.std) < 1e-2
    assert scaled.sigma / factor == pytest.approx(plain.sigma, rel=1e-3)
