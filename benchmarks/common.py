"""What the benchmarks share: the data, the protocol, the clock and the tables."""

import argparse
import time
import tracemalloc
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from skimage import data
from skimage.color import rgb2gray
from skimage.io import imread
from sklearn.datasets import load_digits


def parser(description: str | None) -> argparse.ArgumentParser:
    """Return a command line that starts with the data folder."""
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", type=Path, help="the folder described in docs/results.md")
    return result


def run_parts(description: str | None, parts: Sequence[Callable[[Path], None]]) -> None:
    """Run the parts of a benchmark that the command line names, or all of them."""
    by_name, command = {part.__name__: part for part in parts}, parser(description)
    command.add_argument("--parts", nargs="+", choices=by_name, default=list(by_name))
    args = command.parse_args()
    for name in args.parts:
        by_name[name](args.data)


def load(folder: Path, pattern: str = "*", grey: bool = True) -> list[np.ndarray]:
    """Return a folder's images in name order, as floats from 0 to 255."""
    images = [imread(path).astype(float) for path in sorted(folder.glob(pattern))]
    if not images:
        raise FileNotFoundError(f"No images match {folder / pattern}.")
    return [rgb2gray(x) if grey and x.ndim == 3 else x for x in images]


def scene(shape: tuple[int, ...]) -> np.ndarray:
    """Return a float32 picture or volume of any size, by mirroring a small one."""
    base = (
        data.camera()
        if len(shape) == 2
        else 50 + 120 * data.binary_blobs(64, 0.2, 3, rng=0)
    )
    padding = [(0, max(size - len(base), 0)) for size in shape]
    return np.pad(base.astype("f4"), padding, "symmetric")[tuple(map(slice, shape))]


def digits() -> np.ndarray:
    """Return 10,000 images of 8×8, from 0 to 16."""
    return np.resize(load_digits().images, (10_000, 8, 8))


def psnrs(restored: Sequence[np.ndarray], clean: Sequence[np.ndarray]) -> np.ndarray:
    """Return each image's PSNR with a peak of 255, without clipping."""
    errors = [np.mean((u - g) ** 2) for u, g in zip(restored, clean, strict=True)]
    return 10 * np.log10(255**2 / np.array(errors))


def timed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    """Return a call's result and its seconds."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def traced(function: Callable[..., Any], *args: Any) -> tuple[int, float]:
    """Return a call's peak allocation in MB, NumPy's and numba's, and its seconds."""
    tracemalloc.start()
    _, seconds = timed(function, *args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return round(peak / 1e6), seconds


def median_time(function: Callable[..., Any], *args: Any, repeats: int = 7) -> float:
    """Return a call's median seconds, after one call to warm up."""
    function(*args)
    return float(np.median([timed(function, *args)[1] for _ in range(repeats)]))


def in_turns(
    calls: Sequence[Callable[[Any], Any]], inputs: Sequence[Any]
) -> tuple[list[list[Any]], np.ndarray]:
    """Return each call's results for the inputs, and its median seconds when warm.

    The calls take turns, so that a slow spell of the machine falls on all alike.
    """
    for call in calls:
        call(inputs[0])
    runs = [[timed(call, own) for call in calls] for own in inputs]
    results = [[run[k][0] for run in runs] for k in range(len(calls))]
    return results, np.median([[seconds for _, seconds in run] for run in runs], axis=0)


def print_row(*cells: Any) -> None:
    """Print one row of a Markdown table, floats with two decimals."""
    texts = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("|", " | ".join(texts), "|", flush=True)


def print_header(*cells: str) -> None:
    """Start a Markdown table."""
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
