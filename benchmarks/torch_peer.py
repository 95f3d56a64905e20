"""The ℓ1 analysis model in plain PyTorch, as a peer: its solver and its hypergradient."""

import numpy as np
import torch
from torch.nn.functional import conv2d, conv_transpose2d


class TorchModel:
    """``½‖x - f‖² + Σ √((A x)² + ε²)`` with symmetric boundaries, on ``(n, 1, H, W)``."""

    def __init__(
        self, filters: np.ndarray, smoothing: float, shape: tuple[int, int]
    ) -> None:
        self.filters = torch.tensor(filters[:, None], dtype=torch.float32)
        self.smoothing, self.shape = smoothing, shape
        margin = filters.shape[-1] // 2
        self.rows, self.columns = (
            torch.tensor(np.pad(np.arange(size), margin, "symmetric")) for size in shape
        )
        power = np.abs(np.fft.fft2(filters, (128, 128))) ** 2
        self.lipschitz = 1 + power.sum(axis=0).max() / smoothing

    def pad(self, x: torch.Tensor) -> torch.Tensor:
        return x.index_select(2, self.rows).index_select(3, self.columns)

    def analyze(self, x: torch.Tensor) -> torch.Tensor:
        return conv2d(self.pad(x), self.filters)

    def synthesize(self, z: torch.Tensor) -> torch.Tensor:
        padded = conv_transpose2d(z, self.filters)
        rows = padded.new_zeros(len(z), 1, self.shape[0], padded.shape[3])
        rows.index_add_(2, self.rows, padded)
        return padded.new_zeros(len(z), 1, *self.shape).index_add_(3, self.columns, rows)

    def slope(self, z: torch.Tensor) -> torch.Tensor:
        return z * (z * z).add_(self.smoothing**2).rsqrt_()

    def solve(self, f: torch.Tensor, tol: float) -> torch.Tensor:
        """Run accelerated gradient descent with restarts, to this RMS of the gradient."""
        x, ahead, age = f, f, 0
        for _ in range(5000):
            gradient = ahead - f + self.synthesize(self.slope(self.analyze(ahead)))
            if gradient.square().mean() < tol**2:
                break
            new = ahead - gradient / self.lipschitz
            age = 0 if torch.sum(gradient * (new - x)) > 0 else age + 1
            x, ahead = new, new + age / (age + 3) * (new - x)
        return x

    def hypergradient(
        self, x: torch.Tensor, clean: torch.Tensor, tol: float, max_iter: int
    ):
        """Differentiate a solution's mean squared error by the filters, through CG."""
        z = self.analyze(x)
        curvature = self.smoothing**2 * (z * z + self.smoothing**2) ** -1.5

        def dot(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
            return (a * b).sum(dim=(1, 2, 3), keepdim=True)

        residual = direction = 2 * (clean - x) / x.numel()
        v, square = torch.zeros_like(x), dot(residual, residual)
        goal = tol**2 * square.sum()
        for _ in range(max_iter):
            if square.sum() < goal:
                break
            product = direction + self.synthesize(curvature * self.analyze(direction))
            step = square / dot(direction, product)
            v, residual = v + step * direction, residual - step * product
            previous, square = square, dot(residual, residual)
            direction = residual + square / previous * direction

        parts = [(v, self.slope(z)), (x, curvature * self.analyze(v))]
        return sum(
            torch.nn.grad.conv2d_weight(self.pad(image), self.filters.shape, maps)
            for image, maps in parts
        )
