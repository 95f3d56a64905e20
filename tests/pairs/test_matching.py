"""Pairs as they are really taken."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage
from skimage import data

from sklearn_bilevel import TVDenoiser, add_noise
from sklearn_bilevel.pairs.matching import match

PICTURES = [
    data.camera()[60:220, 160:320],
    data.coins()[:160, :160],
    data.astronaut()[:160, 150:310, 1],
]
INSIDE = np.s_[16:-16, 16:-16]
CLEAN = [picture[INSIDE].astype(float) for picture in PICTURES]
NOISY = add_noise(CLEAN, 15, random_state=0)


def aligned(noisy, clean):
    return match(*([x[None, None] for x in images] for images in (noisy, clean)), False)


def shifted(shift):
    return [ndimage.shift(picture.astype(float), shift)[INSIDE] for picture in PICTURES]


@pytest.fixture(scope="module")
def reference():
    return TVDenoiser().fit(NOISY, CLEAN)


TARGETS = {
    "brighter": [1.3 * x for x in CLEAN],
    "offset": [x + 12 for x in CLEAN],
    "each in its own units": [CLEAN[0] / 255, 257 * CLEAN[1] + 1000, CLEAN[2]],
    "shifted": shifted((2, 0)),
    "shifted far, and darker": [x / 2 for x in shifted((-5, 7))],
    "shifted between pixels": shifted((0.5, -1.4)),
}


@pytest.mark.parametrize("name", TARGETS)
def test_other_targets_teach_and_score_as_the_right_ones_do(name, reference):
    model = TVDenoiser().fit(NOISY, TARGETS[name])
    assert model.noise_level_ == pytest.approx(15, rel=0.05)
    expected = reference.score(NOISY, CLEAN, data_range=255)
    # Interpolating twice blurs a target. It teaches a little less, and is easier to match.
    loss, lead = (0.15, 1.2) if "between" in name else (0.05, 0.4)
    assert model.score(NOISY, CLEAN, data_range=255) > expected - loss
    assert -0.4 < reference.score(NOISY, TARGETS[name], data_range=255) - expected < lead


def test_noise_in_the_targets_does_not_lower_their_gain():
    targets = aligned(NOISY, add_noise([0.5 * x for x in CLEAN], 12, random_state=1))
    assert_allclose([own.gains[0] for own in targets.alignments.values()], 2, rtol=0.03)


def correlated(x, rng):
    return x + 90 * ndimage.gaussian_filter(rng.normal(size=x.shape), 1.2)


NOISES = {
    "faint": lambda x, rng: x + rng.normal(0, 0.1, x.shape),
    "strong": lambda x, rng: x + rng.normal(0, 200, x.shape),
    "clipped": lambda x, rng: (x + rng.normal(0, 50, x.shape)).clip(0, 255),
    "few photons": lambda x, rng: 200.0 * rng.poisson(x / 200),
    "correlated": correlated,
    "striped": lambda x, rng: (
        x + rng.normal(0, 10, x.shape) + rng.normal(0, 10, (len(x), 1))
    ),
}


@pytest.mark.parametrize("second_frames", [False, True])
@pytest.mark.parametrize("name", NOISES)
def test_right_pairs_are_left_exactly_as_they_are(name, second_frames, rng):
    scenes = [*CLEAN, np.full((64, 64), 100.0), data.moon()[:90, :70].astype(float)]
    noisy = [NOISES[name](x, rng) for x in scenes]
    targets = [NOISES[name](x, rng) for x in scenes] if second_frames else scenes
    assert not aligned(noisy, targets).alignments


WRONG = {
    "Pair 1 .*flipped upside down": [CLEAN[0], CLEAN[1][::-1], CLEAN[2]],
    "Pair 2 .*flipped left to right": [*CLEAN[:2], CLEAN[2][:, ::-1]],
    "Pair 0 .*transposed": [CLEAN[0].T, *CLEAN[1:]],
    "Pair 0 .*turned by -?90°": [np.rot90(CLEAN[0]), *CLEAN[1:]],
    "Pair 1 .*inverted": [CLEAN[0], 255 - CLEAN[1], CLEAN[2]],
    "Pair 1 .*matches target 2": [CLEAN[0], CLEAN[2], CLEAN[1]],
    "Pair 2 .*different scenes": [*CLEAN[:2], data.brick()[:128, :128]],
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_partner_is_named_with_its_cause(message, reference):
    for call in (TVDenoiser().fit, reference.score):
        with pytest.raises(ValueError, match=message):
            call(NOISY, WRONG[message])


def test_one_swapped_pair_is_named():
    with pytest.raises(ValueError, match=r"Pair 1: .*swapped"):
        TVDenoiser().fit([NOISY[0], CLEAN[1]], [CLEAN[0], NOISY[1]])


@pytest.mark.parametrize("spoiled", ["noisy", "clean", "both", "no targets"])
def test_hot_pixels_do_not_sway_the_fit(spoiled, reference, rng):
    masks = rng.random((3, *CLEAN[0].shape)) < 0.002
    X = np.where(masks & (spoiled != "clean"), 65535, NOISY)
    y = np.where(masks & (spoiled != "noisy"), 65535, CLEAN)
    model = TVDenoiser(random_state=0).fit(X, None if spoiled == "no targets" else y)
    assert model.noise_level_ == pytest.approx(15, rel=0.05)
    assert model.score(NOISY, CLEAN) > reference.score(NOISY, CLEAN) - 0.1
