"""Searches and pipelines, in which the targets do not always reach `score`."""

import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse
from skimage import data
from skimage.util import view_as_blocks
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler

from sklearn_bilevel import TVDenoiser, add_noise, load, load_pretrained

PATCHES = view_as_blocks(data.camera()[64:256, 128:320], (8, 8)).reshape(-1, 64)[::2]


@pytest.mark.parametrize("channel_axis", [None, -1])
@pytest.mark.parametrize("blur", [0, 0.8])
def test_a_search_without_routing_ranks_as_the_clean_images_do(blur, channel_axis, rng):
    picture = data.astronaut()[40:136, 160:256].astype(float)
    clean = view_as_blocks(picture, (48, 48, 3)).reshape(4, 48, 48, 3)
    noise = ndimage.gaussian_filter(rng.normal(size=clean.shape), (0, blur, blur, blur))
    noisy = clean + 20 * noise / noise.std()
    if channel_axis is None:
        noisy, clean = noisy[..., 0], clean[..., 0]
    grid = {"weight": [0.5, 5, 20, 200]}
    search = GridSearchCV(TVDenoiser(channel_axis=channel_axis), grid, cv=2)
    expected = search.fit(noisy, clean).cv_results_["rank_test_score"]
    with pytest.warns(UserWarning, match="pass the clean images as y"):
        search.fit(noisy, clean=clean)
    assert_array_equal(search.cv_results_["rank_test_score"], expected)


def test_the_noise_that_fit_measured_is_saved_too(noisy, clean, tmp_path):
    model = TVDenoiser(15).fit(noisy, clean=clean)
    model.save(tmp_path / "model")
    with pytest.warns(UserWarning, match="score got no targets"):
        scores = [m.score(noisy, data_range=255) for m in (model, load(tmp_path / "model"))]
    assert scores[0] == scores[1]
    assert scores[0] == pytest.approx(model.score(noisy, clean, data_range=255), abs=0.7)


@pytest.mark.parametrize(
    "scaler", [StandardScaler(), MinMaxScaler(), FunctionTransformer(lambda X: X / 255)]
)
def test_a_search_after_a_scaler_scores_as_with_scaled_targets(scaler):
    noisy, denoiser = add_noise(PATCHES, 20), TVDenoiser(image_shape=(8, 8))
    pipeline = make_pipeline(scaler, denoiser).fit(noisy, PATCHES)
    scaled, level = [scaler.transform(x) for x in (noisy, PATCHES)], denoiser.noise_level_
    expected = sklearn.clone(denoiser).fit(*scaled).score(*scaled)
    assert pipeline.score(noisy, PATCHES) == pytest.approx(expected, abs=0.3)
    grid = {"tvdenoiser__noise_level": [level / 10, level, 10 * level]}
    assert GridSearchCV(pipeline, grid, cv=2).fit(noisy, PATCHES).best_index_ == 1
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline.set_params(transform_input=["clean"])
        search = GridSearchCV(pipeline, grid, cv=2).fit(noisy, clean=PATCHES)
    assert search.best_index_ == 1


def test_a_regressor_s_outputs_are_not_taken_for_images(rng):
    noisy, outputs = add_noise(PATCHES, 20), PATCHES[:, :3] @ rng.normal(size=(3, 3))
    alone = TVDenoiser(image_shape=(8, 8), random_state=0).fit(noisy)
    for y in (outputs, pd.DataFrame(outputs), outputs.tolist()):
        pipeline = make_pipeline(sklearn.clone(alone), Ridge()).fit(noisy, y)
        assert pipeline[0].weight_ == alone.weight_
    assert sklearn.clone(alone).fit(noisy, sparse.eye(len(noisy))).weight_ == alone.weight_
    with pytest.raises(ValueError, match="rows do not hold images"):
        alone.fit(noisy, PATCHES[:, :-8])


@pytest.mark.parametrize("image_shape", [(8, 8), (-1, 8)])
def test_a_pretrained_model_gives_pandas_output(image_shape):
    table = pd.DataFrame(add_noise(PATCHES[:5], 20), list("abcde")).add_prefix("p")
    model = load_pretrained("gray-fast", image_shape=image_shape, noise_level=20)
    expected = model.transform(table.to_numpy())
    model.set_output(transform="pandas")
    assert_allclose(model.transform(table.to_numpy()).to_numpy(), expected)
    labelled = pd.DataFrame(expected, table.index, table.columns)
    pd.testing.assert_frame_equal(model.transform(table), labelled)
    assert_array_equal(model.get_feature_names_out(table.columns), table.columns)
