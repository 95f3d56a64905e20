"""Quality on BSD68 at σ=25: after a long fit on train400, and after a default fit."""

from pathlib import Path

from common import load, parser, print_header, print_row, psnrs, timed
from skimage import data as samples
from skimage.color import rgb2gray

from sklearn_bilevel import (
    AnalysisOperatorLearner,
    SynthesisDictionaryLearner,
    TVDenoiser,
    add_noise,
)

LEARNERS = {
    "l1": lambda **params: AnalysisOperatorLearner(**params),
    "log": lambda **params: AnalysisOperatorLearner(penalty="log", **params),
    "synthesis": lambda **params: SynthesisDictionaryLearner(**params),
}


def long_fits(data: Path, names: list[str], max_time: float) -> None:
    clean, test = load(data / "train400"), load(data / "bsd68")
    noisy, noisy_test = add_noise(clean, 25, 0), add_noise(test, 25, 1)
    models = {"tv": TVDenoiser()} | {n: LEARNERS[n](max_time=max_time) for n in names}
    print_header("model", "PSNR", "fit, s", "steps", "transform, ms an image")
    for name, model in models.items():
        _, fit_time = timed(model.set_params(n_jobs=2, random_state=0).fit, noisy, clean)
        restored, seconds = timed(model.transform, noisy_test)
        psnr, each = psnrs(restored, test).mean(), round(1000 * seconds / len(test))
        print_row(name, f"{psnr:.3f}", round(fit_time), model.n_iter_, each)


def default_fits(data: Path, names: list[str]) -> None:
    clean = [samples.camera(), 255 * rgb2gray(samples.astronaut()), samples.brick()]
    test = load(data / "bsd68")
    noisy, noisy_test = add_noise(clean, 25, 0), add_noise(test, 25, 1)
    print_header("model", "PSNR from pairs", "fit, s", "from noisy alone", "fit, s")
    for name, make in ({"tv": TVDenoiser} | {n: LEARNERS[n] for n in names}).items():
        cells = []
        for targets in (clean, None):
            model, seconds = timed(make(random_state=0).fit, noisy, targets)
            restored = model.set_params(n_jobs=2).transform(noisy_test)
            cells += [psnrs(restored, test).mean(), round(seconds)]
        print_row(name, *cells)


if __name__ == "__main__":
    command = parser(__doc__)
    command.add_argument("fit", choices=["long", "default"])
    command.add_argument("--models", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    command.add_argument("--max-time", type=float, default=300)
    args = command.parse_args()
    if args.fit == "long":
        long_fits(args.data, args.models, args.max_time)
    else:
        default_fits(args.data, args.models)
