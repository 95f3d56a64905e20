"""Priors compared at equal training time, at σ=25 on images held out of train400."""

import numpy as np
from common import load, parser, print_header, print_row, psnrs

from sklearn_bilevel import AnalysisOperatorLearner, add_noise

SMALL = {"n_components": 24, "filter_size": 5}
PRIORS = [
    {},
    {"group_size": 2, "init": "random"},
    {"noise_model": "sensor"},
    {"guide_layers": 4, **SMALL},
    {"penalty": "log"},
    {"penalty": "log", "group_size": 4, "init": "random"},
    {"penalty": "log", "filter_size": 9},
    {"penalty": "log", "n_scales": 2},
    {"penalty": "log", "guide_layers": 4, **SMALL},
]

if __name__ == "__main__":
    clean = np.array(load(parser(__doc__).parse_args().data / "train400"))
    noisy, held = add_noise(clean, 25, 0), np.arange(len(clean)) % 10 == 0
    print_header("parameters", "PSNR after 30 s on one thread")
    for params in PRIORS:
        model = AnalysisOperatorLearner(max_time=30, random_state=0, **params)
        restored = model.fit(noisy[~held], clean[~held]).transform(noisy[held])
        print_row(params, psnrs(restored, clean[held]).mean())
