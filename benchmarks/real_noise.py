"""`denoise`, given nothing but the image: real instruments, simulations, and its cost."""

from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from common import in_turns, load, print_header, print_row, psnrs, run_parts
from scipy import optimize
from skimage.restoration import denoise_tv_chambolle

from sklearn_bilevel import add_noise, denoise, estimate_noise
from sklearn_bilevel.simulation.draws import log_uniform
from sklearn_bilevel.simulation.noises import NOISES
from sklearn_bilevel.simulation.scenes import SCENES, make_scene

REAL_SETS = ("w2s", "sidd", "fmd", "polyu")
SIZES = (64, 96, 128, 192, 256)
SIMULATED_LEVELS = (0.015, 0.2)  # of a scene's range
HARM = 0.2  # dB; a result that is worse than its input by more than this is listed


def real_pairs(data: Path, name: str) -> tuple[list, list]:
    if name == "polyu":
        noisy, clean = (
            load(data / name, f"*_{k}.JPG", grey=False) for k in ("real", "mean")
        )
        return noisy, clean
    noisy, clean = (load(data / name / k, grey=False) for k in ("noisy", "clean"))
    if name == "w2s":  # its clean images are on another scale
        lines = [
            np.polyfit(g.ravel(), f.ravel(), 1) for f, g in zip(noisy, clean, strict=True)
        ]
        clean = list(map(np.polyval, lines, clean, strict=True))
    return noisy, clean


def channel_axis(image: np.ndarray) -> int | None:
    return -1 if image.ndim == 3 else None


def tuned_tv(noisy: list, clean: list) -> float:
    """Return scikit-image's mean PSNR, at the best multiple of each image's true level."""
    levels = [np.sqrt(np.mean((f - g) ** 2)) for f, g in zip(noisy, clean, strict=True)]

    def loss(log_factor: float) -> float:
        restored = [
            denoise_tv_chambolle(
                f, np.exp(log_factor) * level, channel_axis=channel_axis(f)
            )
            for f, level in zip(noisy, levels, strict=True)
        ]
        return -psnrs(restored, clean).mean()

    bounds = np.log([0.02, 20])
    return -optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 0.1}).fun


def instruments(data: Path) -> None:
    print_header("data", "noisy", "`denoise`", "least gain", "worst change of flux")
    for name in REAL_SETS:
        noisy, clean = real_pairs(data, name)
        restored = [denoise(image, channel_axis=channel_axis(image)) for image in noisy]
        before, after = psnrs(noisy, clean), psnrs(restored, clean)
        flux = max(abs(u.sum() / f.sum() - 1) for u, f in zip(restored, noisy, strict=True))
        print_row(name, before.mean(), after.mean(), min(after - before), f"{flux:.3%}")


def instruments_tv(data: Path) -> None:
    print_header("data", "tuned TV")
    for name in REAL_SETS:
        print_row(name, tuned_tv(*real_pairs(data, name)))


def simulations(data: Path) -> None:
    """Cross every scene with every noise; the pictures are those of the test set."""
    pictures = [x.astype(np.uint8) for x in load(data / "cbsd68", grey=False)]
    rng, cases = np.random.default_rng(2024), []
    for k, (scene, noise, n_channels) in enumerate(product(SCENES, NOISES, (1, 1, 3))):
        side = SIZES[k % len(SIZES)]
        image = make_scene(rng, scene, (n_channels, side, side), pictures)
        shot = NOISES[noise](rng, image, log_uniform(rng, *SIMULATED_LEVELS))
        noisy, clean = ([255 * np.moveaxis(x, 0, 2).squeeze()] for x in shot[:2])
        ours = psnrs([denoise(noisy[0], channel_axis=channel_axis(noisy[0]))], clean)[0]
        before = psnrs(noisy, clean)[0]
        cases.append(
            (scene, noise, n_channels, side, ours - before, tuned_tv(noisy, clean) - before)
        )

    gains = np.array([case[4:] for case in cases])
    for column, names in enumerate((SCENES, NOISES)):
        print_header(("scene", "noise")[column], "gain, dB", "tuned TV's", "least gain")
        for name in names:
            own = gains[[case[column] == name for case in cases]]
            print_row(name, *own.mean(axis=0), own[:, 0].min())
    print_row(f"all {len(cases)}", *gains.mean(axis=0), gains[:, 0].min())
    print_header("made worse: scene", "noise", "channels", "side", "gain", "tuned TV's")
    for case in cases:
        if case[4] < -HARM:
            print_row(*case)


def unknown_level(data: Path) -> None:
    print_header("data", "σ", "level given", "not given", "the worst image's loss")
    for name, level in product(("bsd68", "cbsd68"), (5, 15, 25, 50, 75)):
        clean = load(data / name, grey=False)
        noisy, axis = add_noise(clean, level, 1), channel_axis(clean[0])
        given, blind = (
            psnrs([denoise(x, s, axis) for x in noisy], clean) for s in (level, "auto")
        )
        print_row(
            name, level, f"{given.mean():.3f}", f"{blind.mean():.3f}", max(given - blind)
        )


def time_to_describe(data: Path) -> None:
    print_header("image", "level given, ms", "not given, ms", "added")
    for name, repeats in product(("bsd68", "cbsd68"), (0.5, 1, 3)):
        picture = load(data / name, grey=False)[0]
        picture = np.vstack([np.hstack([picture] * 3)] * 3)
        picture = picture[
            : int(len(picture) / 3 * repeats), : int(picture.shape[1] / 3 * repeats)
        ]
        noisy, axis = add_noise(picture, 25, 0), channel_axis(picture)
        calls = [partial(denoise, noise_level=s, channel_axis=axis) for s in (25, "auto")]
        given, blind = 1000 * in_turns(calls, [noisy] * 15)[1]
        size = "×".join(map(str, picture.shape))
        print_row(size, round(given), round(blind), f"{blind / given - 1:.0%}")


def faint_spots(data: Path) -> None:
    """Measure the flux within 2.5 widths of spots that are 1.3 pixels wide and 24 apart."""
    width, pitch, count = 1.3, 24, 16
    squares = np.sum((np.indices((pitch, pitch)) - pitch // 2) ** 2, axis=0)
    spots = np.tile(np.exp(-squares / 2 / width**2), (count, count))
    near = np.tile(squares <= (2.5 * width) ** 2, (count, count))
    print_header("peak, in noise levels", "flux kept", "peak kept", "level found")
    for peak in (1, 2, 3, 5, 10, 30):
        noisy = add_noise(peak * spots, 1, 0)
        restored = denoise(noisy)
        flux, top = (restored[own].sum() / noisy[own].sum() for own in (near, spots == 1))
        print_row(peak, f"{flux:.0%}", f"{top:.0%}", estimate_noise(noisy).level)


if __name__ == "__main__":
    run_parts(
        __doc__,
        [
            instruments,
            instruments_tv,
            simulations,
            unknown_level,
            time_to_describe,
            faint_spots,
        ],
    )
