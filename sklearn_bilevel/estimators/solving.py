"""Applying a fitted model to images, in their own units."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._parallel import run_tasks
from .._typing import Array
from ..energy.solvers import Solution, Stopping
from ..learning.models import Model
from ..learning.observation import Observation, observe
from ..noise.blind import estimate_noise
from ..noise.profile import NoiseProfile
from .reading import ImageReader
from .tiling import Solve, solve_in_tiles


class Solver(ImageReader, ABC):
    """Denoises images with the model that the fitted attributes describe."""

    @abstractmethod
    def _fitted_model(self) -> Model:
        """Return the model that the fitted attributes describe."""

    @property
    def _stopping(self) -> Stopping:
        return Stopping(float(self.inner_tol), int(self.inner_max_iter))

    def _estimate_noise(self, images: Sequence[Array]) -> NoiseProfile:
        return estimate_noise(images, assume_white=self.noise_model == "white")

    def _levels(self, images: Sequence[Array]) -> Array:
        """Return the noise level of each channel of each image."""
        if self._estimates_levels:
            tasks = (([image],) for image in images)
            profiles = run_tasks(self._estimate_noise, tasks, len(images), self.n_jobs)
            return np.array(list(map(self._usable_levels, profiles)))
        level = self.noise_level_ if self.noise_level is None else float(self.noise_level)
        return np.tile(level * self.channel_scales_, (len(images), 1))

    def _usable_levels(self, profile: NoiseProfile) -> Array:
        """Return the levels that the model should be told, for this estimate."""
        return profile.levels

    def _margin(self, model: Model, levels: Array) -> Array:
        """Return how far a tile's border is felt inside it, along each axis."""
        return 8 * (model.reach + 1) // self.spatial_ndim

    def _restore(self, model: Model, seen: Observation) -> Solution:
        """Return the restored images, in the observation's units."""
        problem = model.pose(seen, self._stopping)
        solution = model.solve(problem)
        return solution._replace(x=model.restore(problem, solution.x))

    def _denoise(self, images: Sequence[Array]) -> Iterator[Array]:
        """Yield the restored images in order, as stacks."""
        model = self._fitted_model()
        return self._solve(partial(self._denoise_tile, model), model, images)

    def _denoise_tile(self, model: Model, tile: Array, levels: Array) -> tuple[Array, bool]:
        seen = observe(tile, levels, model.sensor)
        if seen.noise_free.all() and seen.missing is None:
            return tile, True
        u, _, converged = self._restore(model, seen)
        restored = seen.units * u
        restored += seen.offsets
        if seen.noise_free.any():
            np.copyto(restored, tile, where=seen.noise_free & ~np.isnan(tile))
        return restored, bool(converged.all())

    def _solve(
        self, solve: Solve, model: Model, images: Sequence[Array]
    ) -> Iterator[Array]:
        """Yield stacks of results in order, and warn once if any did not converge."""
        levels, warned = self._levels(images), False
        margin_for = partial(self._margin, model)
        for result, converged in solve_in_tiles(
            solve, images, levels, margin_for, self.n_jobs
        ):
            if not (converged or warned):
                self._warn_unconverged("an image")
                warned = True
            yield result

    def _warn_unconverged(self, where: str) -> None:
        warnings.warn(
            f"The inner solver did not converge on {where}: it had not reached inner_tol="
            f"{self.inner_tol} after inner_max_iter={self.inner_max_iter} iterations. "
            "Raise inner_max_iter, inner_tol or smoothing.",
            ConvergenceWarning,
            stacklevel=2,
        )
