"""`Custom`: every form in which users bring an operator, and the faults that set-up must catch."""

import copy
import pickle
import threading

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import scipy.sparse
import torch
from scipy.sparse.linalg import LinearOperator
from torch.nn import functional

import sparsight as ss
from sparsight.instruments.limits import GAIN_RANGE
from sparsight.methods.table import METHODS

SHAPE, PIXELS = (12, 16), 192
RANDOM = np.random.default_rng(0)
REAL = RANDOM.standard_normal((80, PIXELS))
COMPLEX = REAL + 1j * RANDOM.standard_normal(REAL.shape)
MASK = RANDOM.random(SHAPE) < 0.5
KERNEL = RANDOM.random((3, 3))
UNTIED = [name for name, method in METHODS.items() if not method.tied]


def error(found, expected):
    return np.linalg.norm(np.ravel(found) - np.ravel(expected)) / np.linalg.norm(expected)


def psnr(image, truth):
    return -10 * np.log10(np.mean((image - truth) ** 2))


def correlate(images):
    return functional.conv2d(images[:, None], torch.tensor(KERNEL).float()[None, None], padding=1)[:, 0]


def linear_layer():
    layer = torch.nn.Linear(PIXELS, len(REAL), bias=False)
    layer.weight.data = torch.tensor(REAL).float()
    return torch.nn.Sequential(torch.nn.Flatten(), layer)


class Projections(ss.Operator):
    def __init__(self, count=80):
        super().__init__(SHAPE, count)

    def measure(self, images):
        return images.flatten(1) @ torch.tensor(REAL).to(images).T


class Inpainting:
    """A stand-in for deepinv's physics, whose images have a channel axis."""

    def A(self, images):
        assert images.shape[1:] == (1, *SHAPE)
        return images * torch.tensor(MASK)

    A_adjoint = A


class Mri:
    """As in deepinv, the two channels of its images and frames are real and imaginary parts."""

    def A(self, images):
        return self._transform(images, torch.fft.fft2)

    def A_adjoint(self, frames):
        return self._transform(frames, torch.fft.ifft2)

    def _transform(self, parts, transform):
        found = transform(torch.view_as_complex(parts.movedim(1, -1).contiguous()), norm="ortho")
        return torch.view_as_real(found).movedim(-1, 1)


def by_real(image):
    return REAL @ image.ravel()


def by_complex(image):
    return COMPLEX @ image.ravel()


def spectrum_in_parts(image):
    spectrum = np.fft.fft2(image, norm="ortho")
    return np.stack([spectrum.real, spectrum.imag])


def smooth(images):
    return scipy.ndimage.gaussian_filter(images, 1, mode="constant", axes=(-2, -1))


# What the user gives, the `adjoint` if any, and one image's frame by NumPy or SciPy.
FORMS = {
    "function": (correlate, None, lambda x: scipy.signal.correlate2d(x, KERNEL, "same")),
    "complex function": (torch.fft.rfft2, None, np.fft.rfft2),
    "conjugated view": (lambda x: torch.fft.fft2(x).conj(), None, lambda x: np.fft.fft2(x).conj()),
    "float64 constants": (lambda x: x.flatten(1) @ torch.tensor(REAL).T, None, by_real),
    "in place": (lambda x: x.mul_(2), None, lambda x: 2 * x),
    "module": (linear_layer(), None, by_real),
    "slices": (lambda x: x[:, ::2] + x[:, 1::2], None, lambda x: x[::2] + x[1::2]),
    "one number": (lambda x: x.sum((1, 2)), None, lambda x: x.sum().reshape(1)),
    "three axes": (lambda x: torch.stack([x, x.flip(1)], -1), None, lambda x: np.stack([x, x[::-1]], -1)),
    "mask as a factor": (lambda x: x * torch.tensor(MASK), None, lambda x: x * MASK),
    "mask as an index": (lambda x: x[:, MASK], None, lambda x: x[MASK]),
    "complex adjoint": (torch.fft.fft2, lambda y: PIXELS * torch.fft.ifft2(y), np.fft.fft2),
    "SciPy functions": (smooth, smooth, smooth),
    "NumPy's methods": (lambda x: x.astype(float)[:, ::-1], lambda y: y[:, ::-1], lambda x: x[::-1]),
    "NumPy's products": (lambda x: (REAL @ x.reshape(len(x), -1).T).T, lambda y: y @ REAL, by_real),
    "NumPy's mask": (lambda x: x * MASK, lambda y: y * MASK, lambda x: x * MASK),
    "NumPy's adjoint only": (lambda x: x.sum(1), lambda y: y[:, None].repeat(SHAPE[0], axis=1), lambda x: x.sum(0)),
    "array": (REAL, None, by_real),
    "complex array": (COMPLEX, None, by_complex),
    "stack of patterns": (REAL.reshape(-1, *SHAPE), None, by_real),
    "complex tensor": (torch.tensor(COMPLEX.conj()).conj(), None, by_complex),
    "bfloat16 tensor": (torch.tensor(REAL > 0).bfloat16(), None, lambda x: (REAL > 0) @ x.ravel()),
    "sparse array": (scipy.sparse.lil_array(REAL), None, by_real),
    "complex sparse matrix": (scipy.sparse.csr_matrix(COMPLEX), None, by_complex),
    "complex sparse tensor": (torch.tensor(COMPLEX).to_sparse(), None, by_complex),
    "LinearOperator": (LinearOperator(COMPLEX.shape, by_complex, lambda y: COMPLEX.conj().T @ y), None, by_complex),
    "LinearOperator on flat vectors": (
        LinearOperator((PIXELS, PIXELS), lambda x: x * MASK.ravel(), lambda y: y * MASK.ravel()),
        None,
        lambda x: (x * MASK).ravel(),
    ),
    "LinearOperator and adjoint": (LinearOperator(REAL.shape, by_real), lambda y: y.numpy() @ REAL, by_real),
    "Operator": (Projections(), None, by_real),
    "composition": (
        Projections() @ ss.operator(ss.Custom(lambda x: x.flip(1), SHAPE)),
        None,
        lambda x: by_real(x[::-1]),
    ),
    "deepinv": (Inpainting(), None, lambda x: x * MASK),
    "deepinv with two channels": (Mri(), None, spectrum_in_parts),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_measures_and_back_projects_as_its_matrix(form, photograph):
    forward, adjoint, reference = FORMS[form]
    mine, image = ss.Custom(forward, SHAPE, adjoint), photograph(SHAPE)
    frame = ss.simulate(mine, image, snr=None).as_recorded
    assert frame.shape == reference(image).shape
    assert error(frame, reference(image)) < 1e-5

    transposed = np.stack([reference(point).ravel() for point in np.eye(PIXELS).reshape(-1, *SHAPE)])
    expected = (transposed.conj() @ frame.ravel()).real
    for each in (mine, pickle.loads(pickle.dumps(mine)), copy.deepcopy(mine)):
        assert error(ss.operator(each).adjoint(frame.ravel()).numpy(), expected) < 1e-5
    assert ss.Reconstructor(mine, "wiener")(frame).std.shape == SHAPE


def test_the_users_images_and_module_are_left_alone():
    images, module = torch.ones(2, *SHAPE), linear_layer()
    ss.operator(ss.Custom(lambda x: x.mul_(2), SHAPE))(images)
    assert (images == 1).all()
    ss.Reconstructor(ss.Custom(module, SHAPE), "wiener")
    assert module[1].weight.requires_grad and module[1].weight.grad is None


def test_what_stands_where_a_mask_is_zero_has_no_effect(photograph):
    mine, image = ss.Custom(lambda x: x * torch.tensor(MASK), SHAPE), photograph(SHAPE)
    imager = ss.Reconstructor(mine, "wiener")
    np.testing.assert_array_equal(imager(image * MASK, 0.01).image, imager(np.where(MASK, image, np.nan), 0.01).image)


def reflected(images):
    return correlate(functional.pad(images, (1, 1, 1, 1), mode="reflect"))[:, 1:-1, 1:-1]


def convolve(frames):
    return correlate(frames.flip(1, 2)).flip(1, 2)


@pytest.mark.parametrize(
    ("forward", "adjoint", "cause"),
    [
        (torch.abs, None, "not linear.*abs"),
        (lambda x: x.clamp(0, 1), None, "not linear.*clamp"),
        (lambda x: x.clamp(-255, 255), None, "not linear.*clamp"),
        (torch.square, None, "not linear.*power"),
        (torch.sqrt, None, "NaN.*must be linear"),
        (lambda x: x + 0.01, None, "not linear.*offset"),
        (lambda x: x + 0.01 * torch.randn_like(x), None, "noise"),
        (lambda x: x + 1e-4 * torch.randn_like(x), None, "noise"),
        (lambda x: x - x.mean(), None, "other images in its batch"),
        (lambda x: 0 * x, None, "reaches 0"),
        (lambda x: 1e14 * x, None, "scale it"),
        (lambda x: x.squeeze(), None, "keep the first axis"),
        (torch.nn.Conv2d(1, 1, 3, bias=False), None, "if it needs channels"),
        (lambda x: torch.tensor(REAL).float() @ x.flatten(), None, "torch.vmap"),
        (lambda x: np.sum(x, axis=1), None, "autograd fails.*give adjoint="),
        (smooth, None, "autograd fails.*give adjoint="),
        (lambda x: x + x.flip(1).detach(), None, "autograd is wrong"),
        (torch.fft.fft2, torch.fft.ifft2, "is 0.005208 times the true one"),
        (correlate, lambda y: convolve(y).mT, "transposed images"),
        (reflected, convolve, "edges.*boundary"),
        (correlate, correlate, "kernel not flipped"),
        (correlate, lambda y: y[:, 1:], r"no images of \(12, 16\)"),
        (REAL, REAL.T, "give a function"),
        (REAL.T, None, "transpose it"),
        ([[1, 2], [3]], None, "same length"),
        (LinearOperator(REAL.shape, by_real), None, "no rmatvec"),
        (Projections(count=10), None, "count is 10"),
        ("blur", None, "is a str"),
    ],
)
def test_a_fault_is_named_at_set_up(forward, adjoint, cause):
    with pytest.raises(ss.InputError, match=cause):
        ss.Custom(forward, SHAPE, adjoint=adjoint)


def test_only_patterns_and_operators_know_the_shape():
    assert ss.Custom(Projections()).shape == ss.Custom(REAL.reshape(-1, *SHAPE)).shape == SHAPE
    with pytest.raises(ss.InputError, match="shape is missing"):
        ss.Custom(correlate)


def test_an_operator_that_cannot_be_pickled_says_so_and_can_still_be_copied():
    physics = Inpainting()
    physics.lock = threading.Lock()
    imager = ss.Reconstructor(ss.Custom(physics, SHAPE), "wiener")
    assert copy.deepcopy(imager).instrument == imager.instrument
    with pytest.raises(ss.InputError, match="cannot be pickled"):
        pickle.dumps(imager)


@pytest.mark.parametrize("method", UNTIED)
def test_every_method_gives_one_image_at_any_gain(method, photograph):
    image, found = photograph(SHAPE), []
    lowest = GAIN_RANGE[0]
    for gain in (1, 2 * lowest, GAIN_RANGE[1] / 5):
        mine = ss.Custom(lambda x, gain=gain: gain * torch.fft.fft2(x, norm="ortho")[:, :8], SHAPE)
        result = ss.Reconstructor(mine, method)(ss.simulate(mine, image, seed=0).values)
        assert not result.warnings
        assert (result.std is not None) == method.startswith("wiener")
        found.append(result.image / gain**2 if method == "dirty" else result.image)
    assert psnr(found[0], image) > 15
    assert max(error(each, found[0]) for each in found) < 0.01


@pytest.mark.parametrize("snr", [10, 30])
@pytest.mark.parametrize(("matrix_free", "sigma_known"), [(False, False), (False, True), (True, False), (True, True)])
def test_wiener_is_as_good_as_on_the_same_matrix_as_a_camera(matrix_free, snr, sigma_known, photograph, monkeypatch):
    patterns = np.random.default_rng(1).standard_normal((400, 32, 32)).astype(np.float32)
    image, camera = photograph((32, 32)), ss.SinglePixel(patterns=patterns)
    observation = ss.simulate(camera, image, snr, seed=0)
    sigma = observation.sigma if sigma_known else None
    expected = ss.Reconstructor(camera, "wiener")(observation.values, sigma)
    if matrix_free:
        monkeypatch.setattr("sparsight.physics.base._MOST_ELEMENTS", 0)
    rows = torch.tensor(patterns).flatten(1)
    imager = ss.Reconstructor(ss.Custom(lambda x: x.flatten(1) @ rows.T, (32, 32)), "wiener")
    assert imager.module.wiener.direct != matrix_free
    assert abs(psnr(imager(observation.values, sigma).image, image) - psnr(expected.image, image)) < 0.2


def test_a_model_file_holds_no_code_and_its_tied_weights_refuse_another_operator(photograph, tmp_path):
    def secret_blur(images):
        return correlate(images)

    path, images = tmp_path / "mine.safetensors", np.stack([photograph(SHAPE) ** (1 + n / 8) for n in range(12)])
    mine = ss.Custom(secret_blur, SHAPE)
    imager = ss.train(images, mine, method="unet", settings={"depth": 1, "filters": 2}, steps=1)
    imager.save(path)
    assert b"digest" in path.read_bytes() and b"secret_blur" not in path.read_bytes()
    same = ss.load(path, instrument=ss.Custom(correlate, SHAPE, adjoint=convolve))
    assert error(same(images[0]).image, imager(images[0]).image) < 1e-2
    with pytest.raises(ss.InputError, match="another operator"):
        ss.load(path, instrument=ss.Custom(convolve, SHAPE))
    with pytest.raises(ss.InputError, match="give the operator again"):
        ss.load(path)


@pytest.mark.parametrize("form", ["slices", "complex array"])
def test_an_export_gives_the_same_image(form, photograph, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    mine = ss.Custom(FORMS[form][0], SHAPE)
    imager, values = ss.Reconstructor(mine, "wiener"), ss.simulate(mine, photograph(SHAPE)[None], seed=0).values
    ss.export(imager, tmp_path / "mine.onnx")
    given = np.stack([values.real, values.imag], -1) if mine.is_complex else values
    (found,) = onnxruntime.InferenceSession(tmp_path / "mine.onnx").run(None, {"measurements": given})
    assert error(found, imager(values).image) < 1e-4


@pytest.mark.parametrize(("form", "cause"), [("sparse array", "dense matrix"), ("deepinv", "respond to nothing")])
def test_an_export_that_cannot_be_made_is_refused(form, cause, tmp_path):
    pytest.importorskip("onnxscript")
    with pytest.raises(ss.InputError, match=cause):
        ss.export(ss.Reconstructor(ss.Custom(FORMS[form][0], SHAPE), "wiener"), tmp_path / "mine.onnx")
    assert not list(tmp_path.iterdir())
