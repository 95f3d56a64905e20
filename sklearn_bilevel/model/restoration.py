"""Applying a model to images in their own units: their levels, their tiles, the solve."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._checks import check_n_jobs, check_number
from .._parallel import run_tasks
from .._typing import Array
from ..images.holes import blank_channels
from ..images.tiles import Tile, assembled, solve_in_tiles
from ..images.windows import WHOLE, Window, stackable
from ..noise.bands import panels
from ..noise.blind import describe_noise
from ..noise.description import Noise
from ..noise.units import check_same_units
from ..solvers.stopping import Stopping
from .model import Calibration, Model
from .observation import kinds
from .total_variation import TotalVariation


@dataclass(frozen=True)
class Settings:
    """The parameters that act on a fitted model."""

    noise_level: float | str | None
    stopping: Stopping
    n_jobs: int | None

    @classmethod
    def of(cls, params: Mapping[str, Any]) -> Settings:
        """Check these among an estimator's parameters, and return them."""
        level, n_jobs = params["noise_level"], params["n_jobs"]
        tol, max_iter = params["inner_tol"], params["inner_max_iter"]
        check_number("noise_level", level, allow_zero=True, also=[None, "auto"])
        check_number("inner_tol", tol)
        check_number("inner_max_iter", max_iter, integer=True)
        check_n_jobs(n_jobs)
        return cls(level, Stopping(float(tol), int(max_iter)), params["n_jobs"])

    def estimates_levels(self, calibration: Calibration) -> bool:
        """Tell whether each image's noise level is estimated from that image."""
        return (
            calibration.varies if self.noise_level is None else self.noise_level == "auto"
        )


def restore(model: Model, images: Sequence[Array], settings: Settings) -> Iterator[Array]:
    """Yield the restored images in order, as stacks."""
    noises = noises_of(model, images, settings)
    return assembled(restored_tiles(model, images, noises, settings), images)


def restored_tiles(
    model: Model,
    images: Sequence[Array],
    noises: Sequence[Noise],
    settings: Settings,
    region: Window = WHOLE,
) -> Iterator[Tile]:
    """Yield the restored images piece by piece, given each one's noise."""
    return _solve_all(_restore_tiles, model, images, noises, settings, region)


def sparse_codes(
    model: Model, images: Sequence[Array], settings: Settings
) -> Iterator[Array]:
    """Yield a synthesis model's codes in order, as stacks."""
    noises = noises_of(model, images, settings)
    return assembled(
        _solve_all(_code_tiles, model, images, noises, settings, WHOLE), images
    )


def margin_for(model: Model, noise: Noise) -> Array:
    """Return how far a tile's border is felt inside it, along each axis."""
    margin = model.prior.margin(noise.levels, model.layout.spatial_ndim)
    return margin * [model.layout.spatial_ndim == 3, 1, 1]


def check_images(model: Model, images: Sequence[Array], settings: Settings) -> None:
    """Raise unless the images have the model's channels and, if it matters, its units."""
    check_channels(images, model.n_channels)
    if _has_fixed_weight(model):
        return
    calibration = model.calibration
    if model.sensor is not None:  # its curves are tied to the data's own units
        check_same_units(images, calibration.usual_sizes, "Rescale X.")
    elif settings.noise_level is None and not calibration.varies:
        remedy = "Rescale X, or set noise_level to a number or 'auto'."
        check_same_units(images, calibration.usual_sizes, remedy)


def check_channels(images: Sequence[Array], n_channels: int) -> None:
    """Raise unless every image has this many channels."""
    for index in (run.start for run in stackable(images)):
        if len(image := images[index]) != n_channels:
            raise ValueError(
                f"Image {index} has {len(image)} channel(s), but the model is for "
                f"{n_channels}. Check channel_axis, which takes effect in fit, or fit one "
                "model for each."
            )


def noises_of(model: Model, images: Sequence[Array], settings: Settings) -> list[Noise]:
    """Return each image's noise: the same object for all, unless each is estimated."""
    calibration = model.calibration
    if settings.estimates_levels(calibration):
        tasks = ((image,) for image in images)
        noises = run_tasks(_describe_one, tasks, len(images), settings.n_jobs)
        return [
            Noise.white(own.levels) if calibration.assumes_white else own for own in noises
        ]
    level = calibration.level if settings.noise_level is None else settings.noise_level
    noise = Noise.white(float(level) * calibration.channel_scales)
    is_fitted = not (calibration.is_pretrained or calibration.assumes_white)
    if calibration.noise is not None and is_fitted and model.takes_descriptions:
        noise = replace(calibration.noise, levels=noise.levels)
    return [noise] * len(images)


def warn_unconverged(where: str, stopping: Stopping) -> None:
    """Say that a solve ran out of iterations."""
    warnings.warn(
        f"The inner solver did not converge on {where}: it had not reached inner_tol="
        f"{stopping.tol} after inner_max_iter={stopping.max_iter} iterations. "
        "Raise inner_max_iter, inner_tol or smoothing.",
        ConvergenceWarning,
        stacklevel=2,
    )


type SolveTiles = Callable[[Model, Stopping, Array, Noise], tuple[Array, bool]]


def _solve_all(
    solve: SolveTiles,
    model: Model,
    images: Sequence[Array],
    noises: Sequence[Noise],
    settings: Settings,
    region: Window,
) -> Iterator[Tile]:
    noises = list(map(cache(partial(as_taken, model)), noises))
    solve_tile = partial(_solve_by_kind, partial(solve, model, settings.stopping))
    geometry = (partial(margin_for, model), model.stride, region)
    warned = False
    for tile in solve_in_tiles(solve_tile, images, noises, *geometry, settings.n_jobs):
        if not (tile.converged or warned):
            warn_unconverged("an image", settings.stopping)
            warned = True
        yield tile


def _describe_one(image: Array) -> Noise:
    return describe_noise([image])


def as_taken(model: Model, noise: Noise) -> Noise:
    """Return as much of the noise as the model's prior can use."""
    if model.takes_descriptions:
        return noise
    levels = noise.levels
    if isinstance(model.prior, TotalVariation) and _has_fixed_weight(model):
        levels = model.prior.common_levels(levels)
    elif model.calibration.is_pretrained:
        # A prior that has met only white noise takes coarser noise for detail, unless it
        # is given the level that such noise has at low frequencies.
        levels = levels * noise.coarseness
    return Noise.white(levels)


def _solve_by_kind(
    solve: Callable[[Array, Noise], tuple[Array, bool]], tiles: Array, noise: Noise
) -> tuple[Array, bool]:
    """Solve a stack in parts, so that no image's result depends on the others."""
    if len(tiles) == 1:
        return solve(tiles, noise)
    labels = kinds(tiles, noise.levels)
    results, converged = zip(
        *(solve(tiles[labels == kind], noise) for kind in np.unique(labels)), strict=True
    )
    places = np.argsort(np.argsort(labels, kind="stable"))
    return np.concatenate(results)[places], all(converged)


def _restore_tiles(
    model: Model, stopping: Stopping, tiles: Array, noise: Noise
) -> tuple[Array, bool]:
    parts = panels(noise, tiles.shape[2:])
    if len(parts) == 1 or any(blank_channels(tiles[..., *own]).any() for own, _ in parts):
        return _restore_panel(model, stopping, tiles, noise)
    restored, converged = np.empty(tiles.shape), True
    for window, own in parts:
        restored[..., *window], success = _restore_panel(
            model, stopping, tiles[..., *window], own
        )
        converged &= success
    return restored, converged


def _restore_panel(
    model: Model, stopping: Stopping, tiles: Array, noise: Noise
) -> tuple[Array, bool]:
    seen = model.observe(tiles, noise)
    if seen.noise_free.all() and seen.missing is None:
        return tiles, True
    solved = model.prior.solve(seen, stopping)
    return seen.in_own_units(solved.u, tiles), bool(solved.solution.converged.all())


def _code_tiles(
    model: Model, stopping: Stopping, tiles: Array, noise: Noise
) -> tuple[Array, bool]:
    seen = model.observe(tiles, noise)
    if seen.noise_free.all() and seen.f.any():
        raise ValueError("Codes need a noise level above 0. Set noise_level.")
    solved = model.prior.solve(seen, stopping)
    codes = np.float64(noise.level) * solved.energy.slopes(solved.solution.x)
    return codes, bool(solved.solution.converged.all())


def _has_fixed_weight(model: Model) -> bool:
    return isinstance(model.prior, TotalVariation) and model.prior.fixed_weight is not None
