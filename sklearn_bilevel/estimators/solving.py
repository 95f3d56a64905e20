"""Applying a fitted model to images, in their own units."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from sklearn.exceptions import ConvergenceWarning

from .._typing import Array
from ..energy.energy import Solution, Stopping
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

    def _levels(self, images: Sequence[Array]) -> list[Array]:
        """Return the noise level of each channel of each image."""
        if self.noise_level == "auto":
            parallel = Parallel(self.n_jobs if len(images) > 1 else 1, prefer="threads")
            profiles = parallel(delayed(self._estimate_noise)([image]) for image in images)
            return [profile.levels for profile in profiles]
        level = self.noise_level_ if self.noise_level is None else float(self.noise_level)
        return [level * self.channel_scales_] * len(images)

    def _margin(self, model: Model, levels: Array) -> Array:
        """Return how far a tile's border is felt inside it, along each axis."""
        return 8 * (model.reach + 1) // self.spatial_ndim

    def _restore(self, model: Model, seen: Observation) -> Solution:
        """Return the restored image, in the observation's units."""
        solution = model.solve(seen, self._stopping)
        return solution._replace(x=model.restore(seen, solution.x))

    def _denoise(self, images: Sequence[Array]) -> Iterator[Array]:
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
        return restored, converged

    def _solve(
        self, solve: Solve, model: Model, images: Sequence[Array]
    ) -> Iterator[Array]:
        """Yield each image's result in order, and warn once if any did not converge."""
        levels, warned = self._levels(images), False
        margins = [self._margin(model, own) for own in levels]
        for result, converged in solve_in_tiles(
            solve, images, levels, margins, self.n_jobs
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
