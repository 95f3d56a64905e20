import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from sklearn_bilevel import AnalysisOperatorLearner, TVDenoiser, estimate_noise, plotting


@pytest.fixture(autouse=True)
def no_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("plot", ["plot_filters", "plot_penalty", "plot_loss_curve"])
def test_plots_draw_on_the_given_axes_or_new_ones(plot, make, noisy, clean):
    plot, ax = getattr(plotting, plot), plt.subplots()[1]
    with pytest.raises(NotFittedError):
        plot(make(), ax=ax)
    model = make(max_iter=2).fit(noisy, clean)
    assert plot(model, ax=ax) is ax
    assert ax.has_data()
    assert plot(model).figure is not ax.figure


@pytest.mark.parametrize(
    ("shape", "layout", "tile"),
    [
        ((9, 9), {}, lambda k: k),
        ((9, 9, 3), {"channel_axis": -1}, lambda k: k),
        ((2, 9, 9), {"channel_axis": 0}, np.vstack),
        ((9, 9, 9), {"spatial_ndim": 3}, np.hstack),
    ],
)
def test_the_mosaic_starts_with_the_first_filter(shape, layout, tile, rng):
    model = AnalysisOperatorLearner(5, filter_size=3, init="random", max_iter=0, **layout)
    model.set_params(random_state=0)
    first = tile(model.fit([rng.normal(size=shape)]).components_[0])
    mosaic = plotting.plot_filters(model).images[0].get_array()
    expected = 0.45 + 0.45 * first / np.abs(first).max()
    assert_allclose(
        mosaic[1 : 1 + len(first), 1 : 1 + first.shape[1]], expected, atol=1e-12
    )


def test_the_log_penalty_is_drawn_with_its_weight_and_norm(noisy, clean):
    model = AnalysisOperatorLearner(4, penalty="log", max_iter=5).fit(noisy, clean)
    z, values = plotting.plot_penalty(model).lines[2].get_data()
    norm = np.linalg.norm(model.components_[2])
    assert_allclose(
        values, model.penalty_weights_[2] * np.log1p((norm * z) ** 2), atol=1e-12
    )


def test_a_short_loss_curve_is_drawn_as_it_is(noisy, clean):
    model = TVDenoiser().fit(noisy, clean)
    assert_allclose(plotting.plot_loss_curve(model).lines[0].get_ydata(), model.loss_curve_)
    with pytest.raises(ValueError, match="learned nothing"):
        plotting.plot_loss_curve(TVDenoiser(1).fit(noisy))


def test_a_comparison_is_the_same_in_any_units_and_shows_a_middle_slice(noisy, clean):
    def panels(*images, **options):
        return [
            ax.images[0].get_array() for ax in plotting.plot_comparison(*images, **options)
        ]

    assert_allclose(
        panels(1e3 * noisy - 7, 1e3 * clean - 7), panels(noisy[2], clean[2]), atol=1e-9
    )
    first, second = noisy[0].clip(0, 255).round(), clean[0]
    assert_array_equal(
        panels(first.astype("u1"), second.astype("u1")), panels(first, second)
    )
    assert panels(noisy[:3], clean[:3], channel_axis=0)[2].shape == (40, 50, 3)
    with pytest.raises(ValueError, match="channel_axis"):
        panels(noisy.T, clean.T)


def test_noise_is_drawn_as_it_was_described(rng):
    image = rng.poisson(np.tile(np.linspace(2, 100, 96), (2, 64, 1)))
    noise = estimate_noise(image, channel_axis=0)
    by_place, by_brightness, by_frequency = plotting.plot_noise(noise, channel=1)
    assert_array_equal(by_place.images[0].get_array(), noise.level_map[1])
    assert_array_equal(by_brightness.lines[0].get_ydata(), noise.variance[1])
    assert_array_equal(by_frequency.images[0].get_array(), noise.spectrum[1])
    with pytest.raises(TypeError, match="estimate_noise"):
        plotting.plot_noise(image)
