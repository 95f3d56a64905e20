import numpy as np
import pytest

from sklearn_bilevel.noise.description import Noise
from sklearn_bilevel.noise.structure import are_related

DESCRIBED = Noise.white(np.ones(3))


def noise_of(levels, rng):
    return np.reshape(levels, (3, 1, 1, 1)) * rng.standard_normal((3, 1, 256, 256))


def test_noise_that_is_shared_out_wrongly_is_not_taken_for_a_scene(rng):
    # A phone's coarse noise is weaker in green than described, and stronger in the others.
    assert are_related([noise_of([1.3, 0.7, 1.3], rng)], DESCRIBED)


@pytest.mark.parametrize("levels", [[1.3, 1, 1], [2, 0.7, 1]])
def test_a_channel_with_a_plain_scene_of_its_own_is_unrelated(levels, rng):
    assert not are_related([noise_of(levels, rng)], DESCRIBED)
