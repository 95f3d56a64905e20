"""What the benchmarks share: the data, the protocol, the clock and the tables."""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from skimage.color import rgb2gray
from skimage.io import imread


def parser(description: str | None) -> argparse.ArgumentParser:
    """Return a command line that starts with the data folder."""
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", type=Path, help="the folder described in docs/results.md")
    return result


def load(folder: Path, pattern: str = "*", grey: bool = True) -> list[np.ndarray]:
    """Return a folder's images in name order, as floats from 0 to 255."""
    images = [imread(path).astype(float) for path in sorted(folder.glob(pattern))]
    if not images:
        raise FileNotFoundError(f"No images match {folder / pattern}.")
    return [rgb2gray(x) if grey and x.ndim == 3 else x for x in images]


def psnrs(restored: Sequence[np.ndarray], clean: Sequence[np.ndarray]) -> np.ndarray:
    """Return each image's PSNR with a peak of 255, without clipping."""
    errors = [np.mean((u - g) ** 2) for u, g in zip(restored, clean, strict=True)]
    return 10 * np.log10(255**2 / np.array(errors))


def timed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    """Return a call's result and its seconds."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def median_time(function: Callable[..., Any], *args: Any, repeats: int = 7) -> float:
    """Return a call's median seconds, after one call to warm up."""
    function(*args)
    return float(np.median([timed(function, *args)[1] for _ in range(repeats)]))


def print_row(*cells: Any) -> None:
    """Print one row of a Markdown table, floats with two decimals."""
    texts = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("|", " | ".join(texts), "|", flush=True)


def print_header(*cells: str) -> None:
    """Start a Markdown table."""
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
