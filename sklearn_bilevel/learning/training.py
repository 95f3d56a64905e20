"""One run of learning: threads, budgets, tolerances and the progress bar."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from .._parallel import serial_blas
from .._progress import ProgressBar
from ..model.model import Model
from ..solvers.stopping import Stopping
from . import optimizers
from .objective import Evaluation, Objective
from .pairs import BATCH_PIXELS, Pair, TrainingSet
from .parameters import Parameters

LBFGS_ITERATIONS = 100
# Its line search needs a loss and a gradient that agree, and so finer solves.
LBFGS_REFINEMENT, LBFGS_ADJOINT_TOL = 5, 0.01

ADAM_RATE = 0.02
ADAM_STEPS = 2000  # by default; a small model has settled by then
# A minute or so of one core. Unlike seconds, operations are the same on every run.
ADAM_FLOPS = 5e12
ADAM_EPOCHS = 100  # more passes than these overfit small data
# A pretrained network overfits much sooner, and soonest without targets.
PAIRED_PASSES, NOISY_PASSES = 30, 1
ADAM_ADJOINT = Stopping(0.1, 25)  # sampling noise hides so coarse a solve
SHOWN_STEPS = 100  # the bar shows the mean of these, as single batches vary


class Source(Protocol):
    """Where Adam's batches come from."""

    n_pixels: int
    batch_pixels: int

    @property
    def target_variance(self) -> float: ...

    def random_batch(self) -> list[Pair]: ...


class Outcome(NamedTuple):
    """What a run of learning leaves."""

    model: Model
    loss_curve: list[float]
    unconverged_share: float


@dataclass(frozen=True)
class Training:
    """The settings of a run."""

    solver: str
    max_iter: int | None
    tol: float
    inner: Stopping
    n_threads: int
    verbose: bool
    loss_exponent: float = 0.5
    learning_rate: float | tuple[float, float] = ADAM_RATE
    batch_size: int | None = None
    max_tiles: int | None = None
    deadline: float = np.inf
    is_fine_tuning: bool = False

    def run(self, start: Model, data: Source, peak: float | None) -> Outcome:
        """Learn from the data, whose range in noise levels is ``peak``, if it has one."""
        parameters, inner, adjoint = Parameters(start), self.inner, ADAM_ADJOINT
        if self.solver == "lbfgs":
            inner = self.inner._replace(tol=self.inner.tol / LBFGS_REFINEMENT)
            adjoint = Stopping(LBFGS_ADJOINT_TOL, self.inner.max_iter)

        curve: list[float] = []
        unconverged: list[float] = []  # not counting the trials that a line search rejects
        with (
            serial_blas(),
            ThreadPoolExecutor(self.n_threads) as pool,
            ProgressBar(total=1.0, disable=not self.verbose, bar_format=_BAR) as bar,
        ):

            def report(evaluation: Evaluation, done: float) -> None:
                curve.append(float(evaluation.mse - data.target_variance))
                unconverged.append(evaluation.unconverged)
                recent = np.mean(curve[-1 if self.solver == "lbfgs" else -SHOWN_STEPS :])
                if self.verbose and peak and recent > 0:
                    psnr = 20 * np.log10(peak) - 10 * np.log10(recent)
                    bar.set_postfix_str(f"step {len(curve)}, PSNR {psnr:.2f} dB", False)
                bar.update(done - bar.n)

            objective = Objective(
                parameters, self.loss_exponent, inner, adjoint, pool.map, self.deadline
            )
            if self.solver == "lbfgs":
                assert isinstance(data, TrainingSet)
                pairs = data.tiles(self.max_tiles)
                max_iter = self.max_iter or LBFGS_ITERATIONS
                theta = optimizers.lbfgs(objective, pairs, max_iter, self.tol, report)
            else:
                budget = self._adam_budget(data)
                theta = optimizers.adam(
                    objective,
                    data.random_batch,
                    *budget,
                    self.learning_rate,
                    self._full_steps(data),
                    report,
                )
            bar.update(1 - bar.n)
        return Outcome(parameters.model(theta), curve, float(np.mean(unconverged or 0)))

    def _full_steps(self, data: Source) -> float:
        """Return the steps after which a pretrained network would start to overfit."""
        if not self.is_fine_tuning:
            return np.inf
        passes = NOISY_PASSES if data.target_variance else PAIRED_PASSES
        return passes * data.n_pixels / data.batch_pixels

    def _adam_budget(self, data: Source) -> tuple[int, float]:
        """Return the steps, and the floating-point operations, that Adam may take."""
        if self.max_iter is not None:
            return self.max_iter, np.inf
        steps = ADAM_EPOCHS * data.n_pixels // max(data.batch_pixels, BATCH_PIXELS)
        steps = max(steps, optimizers.MIN_STEPS)
        if self.deadline < np.inf:
            return steps, np.inf
        return min(steps, ADAM_STEPS), ADAM_FLOPS


_BAR = "fit {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}"
