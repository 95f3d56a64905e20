"""Quality on BSD68 at σ=25: after a long fit on train400, and after a default fit."""

from pathlib import Path

from common import load, print_header, print_row, psnrs, run_parts, timed
from skimage import data as samples
from skimage.color import rgb2gray
from sklearn.base import clone

from sklearn_bilevel import (
    AnalysisOperatorLearner,
    SynthesisDictionaryLearner,
    TVDenoiser,
    add_noise,
)

MODELS = {
    "log": AnalysisOperatorLearner(penalty="log"),
    "ℓ1": AnalysisOperatorLearner(),
    "synthesis": SynthesisDictionaryLearner(),
    "TV": TVDenoiser(),
}
BEST_CONVEX = AnalysisOperatorLearner(64, filter_size=9, noise_model="sensor")
LONG_STEPS = 4000


def long_fits(data: Path) -> None:
    clean, test = load(data / "train400"), load(data / "bsd68")
    noisy, noisy_test = add_noise(clean, 25, 0), add_noise(test, 25, 1)
    print_header("model", "PSNR", "fit, s")
    for name, model in (MODELS | {"best convex": BEST_CONVEX}).items():
        model = clone(model).set_params(max_iter=LONG_STEPS, random_state=0)
        _, seconds = timed(model.fit, noisy, clean)
        psnr = psnrs(model.transform(noisy_test), test).mean()
        print_row(name, f"{psnr:.3f}", round(seconds))


def default_fits(data: Path) -> None:
    clean = [samples.camera(), 255 * rgb2gray(samples.astronaut()), samples.brick()]
    test = load(data / "bsd68")
    noisy, noisy_test = add_noise(clean, 25, 0), add_noise(test, 25, 1)
    print_header("model", "PSNR from pairs", "fit, s", "from noisy alone", "fit, s")
    for name, kind in MODELS.items():
        cells = []
        for targets in (clean, None):
            model, seconds = timed(
                clone(kind).set_params(random_state=0).fit, noisy, targets
            )
            restored = model.transform(noisy_test)
            cells += [psnrs(restored, test).mean(), round(seconds)]
        print_row(name, *cells)


if __name__ == "__main__":
    run_parts(__doc__, [long_fits, default_fits])
