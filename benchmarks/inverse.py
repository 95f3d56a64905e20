"""Deblurring, deconvolution of photon counts, CT, MRI, and learning through an operator."""

from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import tifffile
from common import load, median_time, print_header, print_row, psnrs, run_parts, timed
from networks import Network
from scipy import ndimage, signal
from skimage import data as samples
from skimage import restoration, transform

from sklearn_bilevel import Reconstructor, add_noise, deconvolve, denoise
from sklearn_bilevel.operators import FourierSampling, Radon
from sklearn_bilevel.simulation.optics import make_psf, make_volume_psf, sampled_lines

ANGLES, CT_LEVEL = np.arange(60) * 3, 0.7
BORDER = 10  # pixels


def own_psnr(restored: np.ndarray, clean: np.ndarray) -> float:
    """The peak is the clean image's maximum."""
    return 10 * np.log10(clean.max() ** 2 / np.mean((restored - clean) ** 2))


def ffdnet(data: Path) -> Network:
    return Network(data / "peers" / "ffdnet_gray.onnx")


def shake_kernel(data: Path, number: int) -> np.ndarray:
    kernel = np.load(data / "kernels" / f"levin_{number}.npy")
    return kernel / kernel.sum()


def plug_and_play(network: Network, image: np.ndarray, psf: np.ndarray, level: float):
    """Take eight steps of half-quadratic splitting, with DPIR's schedule."""
    point = np.zeros(image.shape)
    point[0, 0] = 1
    transfer = np.fft.rfft2(ndimage.convolve(point, psf, mode="wrap"))
    back = transfer.conj() * np.fft.rfft2(image)
    for sigma in np.geomspace(49, level, 8):
        weight = 0.23 * (level / sigma) ** 2
        spectrum = (back + weight * np.fft.rfft2(image)) / (np.abs(transfer) ** 2 + weight)
        image = network(np.fft.irfft2(spectrum, image.shape), sigma)
    return image


def deblurring(data: Path) -> None:
    clean, network = [load(data / "set12")[k] for k in (0, 1, 4)], ffdnet(data)
    methods = {
        "FFDNet, plug and play": partial(plug_and_play, network),
        "`deconvolve`": partial(deconvolve, boundary="wrap"),
        "not told the level": lambda x, psf, _: deconvolve(x, psf, boundary="wrap"),
    }
    print_header("noise", "kernel", *methods, "ms", "FFDNet calls")
    rows = []
    for level, number in product((2.55, 7.65), (2, 4)):
        psf = shake_kernel(data, number)
        blurred = [ndimage.convolve(x, psf, mode="wrap") for x in clean]
        blurred = add_noise(blurred, level, 1)
        scores = [
            psnrs([method(x, psf, level).clip(0, 255) for x in blurred], clean).mean()
            for method in methods.values()
        ]
        ours = np.mean(
            [median_time(methods["`deconvolve`"], x, psf, level) for x in blurred]
        )
        calls = ours / median_time(network, blurred[0], level)
        rows.append([*scores, 1000 * ours, calls])
        print_row(level, number, *rows[-1])
    print_row("mean", "", *np.mean(rows, axis=0))


def best_richardson_lucy(counts: np.ndarray, psf: np.ndarray, clean: np.ndarray) -> tuple:
    """Return its best PSNR as it is, and with mirrored padding against ringing."""
    padded = np.pad(counts, [(size, size) for size in psf.shape], "symmetric")
    inside = tuple(slice(size, -size) for size in psf.shape)
    return tuple(
        max(
            own_psnr(restoration.richardson_lucy(image, psf, n, clip=False)[part], clean)
            for n in (1, 2, 3, 4, 6, 8, 11, 15, 20, 28, 40, 60)
        )
        for image, part in ((counts, ...), (padded, inside))
    )


def photons(data: Path) -> None:
    """Crop larger blurred scenes: three test pictures, and three microscopes' means."""
    rng, crop = np.random.default_rng(1), np.s_[32:224, 32:224]
    scenes = [load(data / "set12")[k] for k in (0, 1, 4)]
    scenes += [x[::2, ::2] for x in load(data / "fmd" / "clean", "*_1.png")[::4]]
    psfs = {name: make_psf(rng, name.lower(), 1.6) for name in ("Gaussian", "Airy")}
    psfs["motion"] = shake_kernel(data, 2)
    is_border = np.pad(
        np.zeros((192 - 2 * BORDER,) * 2, bool), BORDER, constant_values=True
    )
    print_header(
        "PSF",
        "photons",
        "Richardson-Lucy",
        "padded",
        "`deconvolve`",
        "error, border to inside",
    )
    for (name, psf), peak in product(psfs.items(), (100, 2000)):
        rows = []
        for scene in scenes:
            scene = peak * scene / scene.max()
            counts = rng.poisson(ndimage.convolve(scene, psf)[crop]).astype(float)
            restored, clean = deconvolve(counts, psf), scene[crop]
            squares = (restored - clean) ** 2
            ratio = np.sqrt(squares[is_border].mean() / squares[~is_border].mean())
            theirs = best_richardson_lucy(counts, psf, clean)
            rows.append([*theirs, own_psnr(restored, clean), ratio])
        print_row(name, peak, *np.mean(rows, axis=0))


def volume(data: Path) -> None:
    rng, crop = np.random.default_rng(1), np.s_[10:54, 16:112, 16:112]
    scene, psf = (
        tifffile.imread(data / "volumes" / "colin27.tif"),
        make_volume_psf(rng, 1.2, 2),
    )
    counts = rng.poisson(signal.fftconvolve(scene, psf, "same")[crop]).astype(float)
    restored, seconds = timed(deconvolve, counts, psf)
    print_header("`denoise`", "Richardson-Lucy", "padded", "`deconvolve`", "s")
    clean = scene[crop].astype(float)
    theirs = (
        own_psnr(denoise(counts, axes="ZYX"), clean),
        *best_richardson_lucy(counts, psf, clean),
    )
    print_row(*theirs, own_psnr(restored, clean), seconds)


def scores(model: Reconstructor, measurements: list, clean: list) -> tuple[float, float]:
    """Return the mean PSNR, and the median seconds of one image a call."""
    runs = [timed(model.fit(measurements).transform, own) for own in measurements]
    found = [own_psnr(u, x) for (u, _), x in zip(runs, clean, strict=True)]
    return float(np.mean(found)), float(np.median([seconds for _, seconds in runs]))


def tuned_tv(
    operator, measurements: list, clean: list, level: float
) -> tuple[float, float]:
    """Its weight is the best on these very images."""
    levels = level * 2 ** np.arange(-1.5, 1.1, 0.5)
    models = [Reconstructor(operator, prior="tv", noise_level=own) for own in levels]
    return max(scores(model, measurements, clean) for model in models)


def ct(data: Path) -> None:
    clean = [x / 255 for x in load(data / "lodopab")]
    radon = Radon(clean[0].shape, ANGLES)
    sinograms = add_noise(list(map(radon.forward, clean)), CT_LEVEL, 1)
    one_call = median_time(ffdnet(data), clean[0], 25)
    print_header("method", "PSNR", "s", "FFDNet calls")
    back = [transform.iradon(y, ANGLES, 362, "hann", circle=False) for y in sinograms]
    print_row(
        "filtered back-projection",
        np.mean(list(map(own_psnr, back, clean, strict=True))),
        "",
        "",
    )
    for name, level in (("learned prior", CT_LEVEL), ("not told the level", "auto")):
        psnr, seconds = scores(Reconstructor(radon, noise_level=level), sinograms, clean)
        print_row(name, psnr, seconds, seconds / one_call)


def mri(data: Path) -> None:
    """A quarter of the columns is sampled. The images run from 0 to about 200."""
    clean = list(tifffile.imread(data / "volumes" / "colin27.tif")[4::8].astype(float))
    operator = FourierSampling(sampled_lines(np.random.default_rng(1), clean[0].shape, 4))
    print_header("noise", "zero-filled", "tuned TV", "learned prior", "s")
    for level in (0.5, 2):
        spectra = np.array(list(map(operator.forward, clean)))
        spectra = list(
            add_noise(spectra.real, level, 1) + 1j * add_noise(spectra.imag, level, 2)
        )
        plain = [np.abs(np.fft.ifft2(operator.mask * own, norm="ortho")) for own in spectra]
        tv, _ = tuned_tv(operator, spectra, clean, level)
        ours = scores(Reconstructor(operator, noise_level=level), spectra, clean)
        print_row(level, np.mean(list(map(own_psnr, plain, clean, strict=True))), tv, *ours)


def learning(data: Path) -> None:
    """Learn on some images of a kind for a minute, and test on others."""
    brain = tifffile.imread(data / "volumes" / "colin27.tif") / 255
    grains = [samples.binary_blobs(128, 0.08, rng=k) / 1 for k in range(28)]
    lines = FourierSampling(sampled_lines(np.random.default_rng(1), (128, 128), 4))
    print_header("images", "pretrained", "after a minute")
    for name, operator, level, train, test in (
        ("MRI of a brain", lines, 0.008, brain[:32], brain[40::3]),
        ("CT of grains", Radon((128, 128), ANGLES[::3]), 2, grains[:20], grains[20:]),
    ):
        X = np.array([operator.forward(image) for image in (*train, *test)])
        noise = add_noise(np.zeros((2, *X.shape)), level, 1)
        X += noise[0] + 1j * noise[1] if operator.is_complex else noise[0]
        model = Reconstructor(
            operator, noise_level=level, max_time=60, n_jobs=2, random_state=0
        )
        found = [
            model.fit(X[: len(train)], targets).score(X[len(train) :], test)
            for targets in (None, train)
        ]
        print_row(name, *found)


if __name__ == "__main__":
    run_parts(__doc__, [deblurring, photons, volume, ct, mri, learning])
