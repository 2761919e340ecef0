from unittest import mock

import cvxpy
import numpy as np
import pytest
import pywt
import torch

import sparsight as ss
from sparsight.linalg.step_sizes import sample_gains, sample_steps

FORMS = ["constrained", "unconstrained"]
SPIDER = ss.Spider(spokes=9, lenslets=8, bins=4, shape=(24, 24))


def array(shape=(24, 24), count=200, seed=0):
    return ss.Interferometer(np.random.default_rng(100 + seed).normal(0, 0.9, (count, 2)).clip(-3, 3), shape)


def source(shape=(24, 24), seed=0):
    """A blob and two points on an empty sky."""
    generator = np.random.default_rng(seed)
    rows, columns = np.indices(shape)
    row, column = generator.uniform(0.3, 0.7, 2) * shape
    image = np.exp(-((rows - row) ** 2 / 6 + (columns - column) ** 2 / 3))
    image[generator.integers(shape[0], size=2), generator.integers(shape[1], size=2)] += 0.7
    return image


def landscape(shape=(24, 24)):
    rows, columns = np.indices(shape) / np.reshape(shape, (2, 1, 1))
    return 0.4 + 0.2 * rows + 0.3 * (np.hypot(rows - 0.4, columns - 0.6) < 0.25)


def solve(observation, **settings):
    return ss.reconstruct(observation, "primal-dual", device="cpu", **{"levels": 2, **settings})


def distance(image, reference):
    return np.linalg.norm(image - reference) / np.linalg.norm(reference)


def weighted_dictionary(side, levels, scene):
    """The matrix whose ℓ1 norm is the penalty, from PyWavelets, and the sum of the bases' weights."""
    pixels = np.eye(side**2) - (scene == "extended") / side**2
    dense = 1 / 64 if scene == "extended" else 1
    blocks, total = [dense * pixels], dense
    for order in range(1, 9):
        coarse, weight = pixels.reshape(-1, side, side), 1 / order if scene == "extended" else 1
        for _ in range(levels):
            coarse, details = pywt.dwt2(coarse, f"db{order}", mode="periodization")
            blocks += [weight * band.reshape(side**2, -1) for band in details]
        blocks.append(dense * coarse.reshape(side**2, -1))
        total += weight
    return np.hstack(blocks).T, total


@pytest.mark.parametrize("scene", ["compact", "extended"])
@pytest.mark.parametrize("form", FORMS)
def test_objective_is_within_one_percent_of_a_convex_solver(form, scene):
    side, count, generator = 12, 50, np.random.default_rng(1)
    instrument = array((side, side), count)
    rows, columns = np.indices((side, side)).reshape(2, -1) - side // 2
    matrix = np.exp(-1j * instrument.uv @ [columns, rows]) / side
    clean = matrix @ (source if scene == "compact" else landscape)((side, side)).ravel()
    sigma = 0.03 * generator.uniform(0.5, 2, count)
    values = clean + sigma * (generator.standard_normal((count, 2)) @ [1, 1j]) / np.sqrt(2)
    plain = {"pixel_weight": 1, "adaptive": False}
    result = solve(ss.Observation(values, instrument, sigma), form=form, scene=scene, **plain)

    dictionary, total = weighted_dictionary(side, 2, scene)
    whitened = np.column_stack([matrix, values]) / sigma[:, None]
    whitened = np.vstack([whitened.real, whitened.imag])
    x = cvxpy.Variable(side**2, nonneg=True)
    penalty, chi = cvxpy.norm1(dictionary @ x), cvxpy.norm2(whitened[:, :-1] @ x - whitened[:, -1])
    bound, weight = np.sqrt(count + 2 * np.sqrt(count)), np.sqrt(2 * np.sum(sigma**-2)) / side / total
    objective, limits = (penalty, [chi <= bound]) if form == "constrained" else (chi**2 + weight * penalty, [])
    least = cvxpy.Problem(cvxpy.Minimize(objective), limits).solve(solver="CLARABEL")

    x.value = result.image.ravel().astype(float)
    assert result.converged
    assert objective.value == pytest.approx(least, rel=0.01)
    assert form == "unconstrained" or chi.value <= 1.01 * bound


def test_an_array_defaults_to_it_and_images_a_compact_source_without_a_sigma():
    truth, instrument = source(), array(count=400)
    observation = ss.simulate(instrument, truth, snr=30, seed=0)
    result = ss.reconstruct(ss.Observation(observation.values, instrument))
    assert (result.method, result.converged) == ("primal-dual", True)
    assert result.sigma == pytest.approx(observation.sigma, rel=0.25)
    assert result.image.min() >= 0
    assert result.image.sum() == pytest.approx(truth.sum(), rel=0.1)
    assert distance(result.image, truth) < 0.6 * distance(ss.reconstruct(observation, "wiener").image, truth)


@pytest.mark.parametrize(
    ("instrument", "form", "scene"), [(SPIDER, "constrained", "extended"), (array(), "unconstrained", "compact")]
)
def test_the_instrument_chooses_form_and_scene(instrument, form, scene):
    observation = ss.simulate(instrument, landscape(), seed=0)
    named = solve(observation, iterations=10, form=form, scene=scene)
    np.testing.assert_array_equal(solve(observation, iterations=10).image, named.image)


def test_an_extended_scene_keeps_its_brightness_and_meets_the_bound():
    result = solve(ss.simulate(SPIDER, landscape(), snr=30, seed=0))
    assert result.converged
    assert result.image.mean() == pytest.approx(landscape().mean(), rel=0.02)
    assert result.chi2 == pytest.approx(1 + 2 / np.sqrt(SPIDER.count), rel=0.02)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("seed", "shape"), list(enumerate([(33, 47), (7, 30), (16, 9)])))
def test_any_shape_gives_the_scene_at_any_scale(seed, shape, form):
    truth, instrument = source(shape, seed), array(shape, shape[0] * shape[1] // 2, seed)
    observation = ss.simulate(instrument, truth, snr=30, seed=seed)
    scales = np.array([[1], [1e-6], [1e6]])
    result = solve(ss.Observation(observation.values * scales, instrument, observation.sigma * scales), form=form)
    assert result.converged.all()
    assert distance(result.image[0], truth) < 0.3
    assert all(distance(result.image[row] / scales[row], result.image[0]) < 1e-3 for row in (1, 2))


@pytest.mark.parametrize("form", FORMS)
def test_a_frame_does_not_depend_on_its_batch(form):
    instrument = array()
    frames = [ss.simulate(instrument, source(seed=seed), snr, seed) for seed, snr in enumerate([5, 35])]
    batch = ss.Observation([frame.values for frame in frames], instrument, [[frame.sigma] for frame in frames])
    settings = {"form": form, "reweightings": 1, "tolerance": 0.05}
    for image, frame in zip(solve(batch, **settings).image, frames, strict=True):
        assert distance(image, solve(frame, **settings).image) < 1e-4


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("sigma", [None, 0.0, 0.1])
def test_zero_data_give_a_zero_image(sigma, form):
    result = solve(ss.Observation(np.zeros(200, complex), array(), sigma), form=form)
    assert result.converged
    assert not result.image.any()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("scene", ["compact", "extended"])
def test_data_far_below_their_noise_give_a_blank_image(scene, form):
    observation = ss.simulate(array(), source(), snr=-20, seed=0)
    result = solve(ss.Observation(observation.values, array(), 10 * observation.sigma), form=form, scene=scene)
    assert result.converged
    assert np.ptp(result.image) < 0.05


@pytest.mark.parametrize("form", FORMS)
def test_noise_free_data_converge(form):
    result = solve(ss.simulate(array(), source(), snr=None), form=form)
    assert result.converged
    assert distance(result.image, source()) < 0.15


@pytest.mark.parametrize("form", FORMS)
def test_flagging_equals_deleting(form):
    instrument = array()
    observation = ss.simulate(instrument, source(), seed=0)
    flags = np.arange(200) % 4 == 0
    kept = ss.Observation(observation.values[~flags], ss.Interferometer(instrument.uv[~flags], (24, 24)), 0.01)
    flagged = ss.Observation(np.where(flags, np.nan, observation.values), instrument, 0.01, flags)
    assert distance(*(solve(data, form=form, tolerance=1e-3).image for data in (flagged, kept))) < 0.005


@pytest.mark.parametrize("form", FORMS)
def test_samples_with_a_large_sigma_count_as_little_as_flagged_ones(form):
    observation = ss.simulate(array(), source(), seed=0)
    bad = np.arange(200) % 4 == 0
    values, sigma = observation.values + 50 * bad, np.where(bad, 50, observation.sigma)
    result = solve(ss.Observation(values, array(), sigma), form=form)
    assert result.converged
    assert distance(result.image, solve(ss.Observation(values, array(), sigma, bad), form=form).image) < 0.03


@pytest.mark.parametrize("form", FORMS)
def test_data_that_no_non_negative_image_fits_are_not_converged(form):
    observation = ss.simulate(array(), -source(), seed=0)
    result = solve(observation, form=form, iterations=300)
    assert not result.converged
    assert not result.fits
    assert "found no image that fits" in result.warnings[0]
    assert np.isfinite(result.image).all()
    assert solve(observation, form=form, iterations=300, max_chi2=1e6).converged == (form == "unconstrained")


def test_stopping_short_is_reported_and_a_fixed_count_runs_in_full():
    observation = ss.simulate(array(), source(), seed=0)
    short = solve(observation, iterations=5)
    assert (short.converged, short.fits) == (False, True)

    def iterations_run(**settings):
        imager = ss.Reconstructor(array(), levels=2, **settings)
        with mock.patch.object(imager.operator, "adjoint", wraps=imager.operator.adjoint) as adjoint:
            assert imager(observation).converged
        # One call makes the starting image.
        return adjoint.call_count - 1

    assert iterations_run(iterations=300, stop_early=False) == 300
    assert iterations_run(iterations=300) < 300


@pytest.mark.parametrize(
    "setting",
    [
        {"form": "constrained"},
        {"scene": "extended"},
        {"strength": 3},
        {"levels": 1},
        {"reweightings": 1},
        {"iterations": 10},
        {"tolerance": 0.5},
    ],
    ids=str,
)
def test_each_setting_changes_the_image(setting):
    observation = ss.simulate(array(), source(), snr=20, seed=0)
    assert distance(solve(observation, **setting).image, solve(observation).image) > 1e-3


@pytest.mark.parametrize("form", FORMS)
def test_more_strength_fits_the_data_less_closely(form):
    observation = ss.simulate(array(), source(), seed=0)
    assert solve(observation, form=form, strength=2).chi2 > 1.2 * solve(observation, form=form).chi2


def test_reweighting_sharpens_points():
    truth = np.zeros((24, 24))
    truth[[3, 10, 18], [15, 4, 11]] = 1
    observation = ss.simulate(array(), truth, seed=0)
    assert distance(solve(observation, reweightings=2).image, truth) < 0.5 * distance(solve(observation).image, truth)


def real_matrices():
    generator = np.random.default_rng(0)
    signs = generator.choice([-1.0, 1.0], (160, 256))
    uneven = signs * generator.uniform(0.1, 10, (160, 1)) * (np.arange(160) > 0)[:, None]
    return {"signs": signs, "binary": (signs + 1) / 2, "uneven rows, one dead": uneven}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", real_matrices())
def test_real_operators_are_solved(name, form):
    instrument, truth = ss.Custom(real_matrices()[name], (16, 16)), landscape((16, 16))
    clean = real_matrices()[name] @ truth.ravel()
    sigma = 0.002 * np.sqrt(np.mean(clean**2))
    values = clean + sigma * np.random.default_rng(0).standard_normal(len(clean))
    result = ss.Reconstructor(instrument, "primal-dual", form=form, levels=2)(values, sigma)
    assert result.converged
    assert distance(result.image, truth) < 0.06


@pytest.mark.parametrize("name", [*real_matrices(), "spider"])
def test_steps_are_just_inside_the_stable_limit(name):
    operator = ss.operator(SPIDER if name == "spider" else ss.Custom(real_matrices()[name], (16, 16)))
    steps = sample_steps(operator, sample_gains(operator))
    basis = torch.eye(np.prod(operator.shape)).view(-1, *operator.shape)
    assert 0.8 < torch.linalg.eigvalsh(operator.adjoint(steps * operator(basis)).flatten(1)).max() <= 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("form", FORMS)
def test_cuda_agrees_with_the_cpu(form):
    observation = ss.Observation(ss.simulate(array(), [source(), source(seed=1)], seed=0).values, array())
    found = ss.reconstruct(observation, device="cuda", form=form, levels=2)
    assert distance(found.image, solve(observation, form=form).image) < 0.01


def test_reweighting_sharpens_points_and_lets_little_noise_into_a_smooth_source():
    array = ss.Interferometer(np.random.default_rng(0).normal(0, 0.8, (900, 2)).clip(-3, 3), (48, 48))
    rows, columns = np.indices(array.shape) - 24
    skies = np.stack([(rows % 17 == 3) & (columns % 19 == 5), np.exp(-(rows**2 + 2 * columns**2) / 60)])
    observation = ss.simulate(array, skies, 25, seed=0)
    plain, reweighted = (
        np.linalg.norm(ss.reconstruct(observation, "primal-dual", reweightings=count).image - skies, axis=(1, 2))
        for count in (0, 2)
    )
    assert reweighted[0] < 0.6 * plain[0] and reweighted[1] < 1.15 * plain[1]
