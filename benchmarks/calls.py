"""The seconds of every public call, on small and large inputs, beside those of peers."""

import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import bm3d
import numpy as np
from common import digits, median_time, print_header, print_row, scene, timed
from skimage import data as samples
from skimage.restoration import denoise_tv_chambolle, estimate_sigma
from sklearn.model_selection import GridSearchCV

import sklearn_bilevel as sb

LEVEL, FIT_STEPS = 25, 50
LEARNERS = {
    "ℓ1": (sb.AnalysisOperatorLearner, {}),
    "log": (sb.AnalysisOperatorLearner, {"penalty": "log"}),
    "guided": (sb.AnalysisOperatorLearner, {"penalty": "log", "guide_layers": 4}),
    "synthesis": (sb.SynthesisDictionaryLearner, {}),
}
SKIPPED = {  # inputs that a call does not take, or would spend minutes on
    "`denoise`": ["45×70×83"],
    "`bm3d`": ["4096²", "45×70×83"],
    "`prox_tv`": ["4096²", "300×451×3", "45×70×83"],
}


def inputs() -> dict[str, tuple[np.ndarray, dict[str, Any]]]:
    """Return clean stacks, each with the parameters that describe its layout."""
    patches = samples.camera().reshape(8, 64, 8, 64).swapaxes(1, 2).reshape(64, 64, 64)
    return {
        "10,000 flat 8×8": (16 * digits().reshape(-1, 64), {"image_shape": (8, 8)}),
        "64 of 64×64": (patches, {}),
        "217×359": (samples.moon()[None, :217, :359], {}),
        "512²": (samples.camera()[None], {}),
        "4096²": (scene((4096, 4096))[None], {}),
        "300×451×3": (samples.chelsea()[None], {"channel_axis": -1}),
        "45×70×83": (scene((45, 70, 83))[None], {"spatial_ndim": 3}),
    }


def seconds(function: Callable[..., Any], *args: Any) -> str:
    """Time a slow call once, and a quick one by a median."""
    first = timed(function, *args)[1]
    return f"{first if first > 1 else median_time(function, *args, repeats=3):.2g}"


def estimators(data: Path) -> None:
    cases = inputs()
    print_header("seconds", *cases)
    for name, (kind, params) in ({"TV": (sb.TVDenoiser, {})} | LEARNERS).items():
        rows: dict[str, list[str]] = {}
        for clean, layout in cases.values():
            noisy, is_huge = sb.add_noise(clean, LEVEL, 0), clean.size > 1e7
            model = kind(n_jobs=2, max_iter=FIT_STEPS, random_state=0, **params | layout)
            calls = {
                "fit": (model.fit, noisy, clean),
                "transform": (model.transform, noisy),
            }
            calls["score"] = (model.score, noisy, clean)
            if name == "TV":  # the others spend their time in two transforms
                calls["score without targets"] = (model.score, noisy)
            if name == "synthesis":
                calls["sparse_code"] = (model.sparse_code, noisy)
            for call, arguments in calls.items():
                is_skipped = is_huge and name != "TV" and call not in ("fit", "transform")
                rows.setdefault(call, []).append("" if is_skipped else seconds(*arguments))
        for call, cells in rows.items():
            print_row(f"{name} `{call}`", *cells)


def functions(data: Path) -> None:
    cases = {name: case for name, case in inputs().items() if len(case[0]) == 1}
    images = [
        (sb.add_noise(x[0], LEVEL, 0), own.get("channel_axis")) for x, own in cases.values()
    ]
    calls: dict[str, Callable[..., Any]] = {
        "`estimate_noise_level`": sb.estimate_noise_level,
        "scikit-image's `estimate_sigma`": lambda x, axis: estimate_sigma(
            x, channel_axis=axis
        ),
        "scikit-image's TV": lambda x, axis: denoise_tv_chambolle(x, 18, channel_axis=axis),
        "`denoise`": lambda x, axis: sb.denoise(x, channel_axis=axis),
        "`bm3d`": lambda x, axis: (bm3d.bm3d_rgb if axis else bm3d.bm3d)(x, LEVEL),
    }
    if find_spec("prox_tv"):  # it builds only where LAPACKE's headers are
        import prox_tv

        calls["`prox_tv`"] = lambda x, axis: prox_tv.tv1_2d(x.astype(float), 18)
    print_header("seconds", *cases)
    for name, call in calls.items():
        cells = [
            "" if case in SKIPPED.get(name, ()) else seconds(call, *image)
            for case, image in zip(cases, images, strict=True)
        ]
        print_row(name, *cells)


def others(data: Path) -> None:
    clean = inputs()["64 of 64×64"][0]
    noisy = sb.add_noise(clean, LEVEL, 0)
    grid = {"smoothing": [0, 0.1], "noise_level": [20, 25, 30]}
    print_header("call", "seconds")
    for n_jobs in (1, 2):
        search = GridSearchCV(
            sb.TVDenoiser(n_jobs=-1 if n_jobs > 1 else 1), grid, cv=3, n_jobs=n_jobs
        )
        search.fit(noisy, clean)  # starts the workers
        print_row(
            f"grid search, 18 fits of TV, `n_jobs={n_jobs}`",
            seconds(search.fit, noisy, clean),
        )
    print_row('`load_pretrained("gray")`', seconds(sb.load_pretrained, "gray"))
    with tempfile.TemporaryDirectory() as folder:
        print_row(
            "`save` of that", seconds(sb.load_pretrained("gray").save, f"{folder}/model")
        )
        print_row("`load` of that", seconds(sb.load, f"{folder}/model"))


CALLS = [estimators, functions, others]
