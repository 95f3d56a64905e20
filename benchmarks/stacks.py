"""Volumes, films, magnitude images, and a large file."""

import math
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import bm4d
import dask.array
import numpy as np
import tifffile
from common import median_time, print_header, print_row, psnrs, run_parts, timed
from dask.distributed import Client
from scipy import ndimage, optimize

from sklearn_bilevel import add_noise, denoise

PLANE, N_SLICES, N_CHANNELS = (1024, 1024), 32, 2  # 128 MiB for each time point


def volumes(data: Path) -> None:
    clean = tifffile.imread(data / "volumes" / "colin27.tif").astype(float)
    print_header("σ", "slice by slice", '`axes="ZYX"`', "s", "`bm4d`, told σ", "s")
    for level in (15, 30):
        noisy = add_noise(clean, level, 1)
        apart, ours = (denoise(noisy, axes=axes) for axes in ("IYX", "ZYX"))
        seconds = median_time(lambda x: denoise(x, axes="ZYX"), noisy, repeats=3)
        theirs, their_seconds = timed(bm4d.bm4d, noisy, level)
        scores = psnrs([apart, ours, theirs], [clean] * 3)
        print_row(level, *scores[:2], seconds, scores[2], their_seconds)


def moving_cells(rng: np.random.Generator, speed: float) -> np.ndarray:
    """Return 32 frames of round cells with a bright nucleus, each on its own way."""
    places, film = np.indices((160, 160))[:, None], np.full((32, 160, 160), 0.05)
    for _ in range(20):
        steps = speed * (rng.normal(size=(2, 1)) + 0.5 * rng.normal(size=(2, 32))) / 1.6
        centres = rng.uniform(0, 160, (2, 1)) + steps.cumsum(axis=1)
        radii = np.hypot(*(places - centres[..., None, None])) / rng.uniform(5, 12)
        film += rng.uniform(0.3, 0.7) * ((radii < 1) * 1.0 + (radii < 0.4))
    return ndimage.gaussian_filter(film, (0, 1, 1))


def films(data: Path) -> None:
    """PSNR has the film's own peak. The Gaussian's two widths are tuned on the truth."""
    print_header("photons", "pixels a frame", "frame by frame", "Gaussian", '`axes="TYX"`')
    rng = np.random.default_rng(1)
    for photons, speed in ((2, 0.3), (2, 1), (10, 1), (10, 3), (10, "unrelated")):
        clean = photons * moving_cells(rng, 1 if speed == "unrelated" else speed)
        if speed == "unrelated":
            clean = photons * np.array([moving_cells(rng, 0)[0] for _ in range(8)])
        noisy = rng.poisson(clean).astype(float)

        def psnr(restored: np.ndarray, clean: np.ndarray = clean) -> float:
            return 10 * np.log10(clean.max() ** 2 / np.mean((restored - clean) ** 2))

        def loss(logs: np.ndarray, noisy: np.ndarray = noisy) -> float:
            return -psnr(ndimage.gaussian_filter(noisy, np.exp(logs)[[0, 1, 1]]))

        best = optimize.minimize(loss, [0, 0.5], method="Powell", tol=0.01).fun
        apart, ours = (psnr(denoise(noisy, axes=axes)) for axes in ("IYX", "TYX"))
        print_row(photons, speed, apart, -best, ours)


def flashes(data: Path) -> None:
    """Spots of width 2 last one frame, in a film with 10 photons in its cells."""
    print_header(
        "photons", "height kept, frame by frame", '`axes="TYX"`', "in the next frame"
    )
    rng = np.random.default_rng(1)
    film, points = 10 * moving_cells(rng, 1), np.zeros((32, 160, 160))
    at = (np.arange(48) % 28 + 2, *rng.integers(10, 150, (2, 48)))
    points[at] = 1
    spots = ndimage.gaussian_filter(points, (0, 2, 2)) * 2 * np.pi * 2**2
    for height in (5, 10, 30):
        noisy = rng.poisson(film + height * spots)
        apart, ours = ((denoise(noisy, axes=own) - film) / height for own in ("IYX", "TYX"))
        shares = apart[at], ours[at], ours[at[0] + 1, *at[1:]]
        print_row(height, *(f"{own.mean():.0%}" for own in shares))


def magnitudes(data: Path) -> None:
    clean = tifffile.imread(data / "volumes" / "colin27.tif")[16:48].astype(float)
    clean[..., :32] = 0  # as the air around a head
    print_header("σ", "noisy", "`denoise`", 'with `noise_model="rician"`', "its background")
    for level in (15, 30):
        noisy = np.hypot(add_noise(clean, level, 1), add_noise(0 * clean, level, 2))
        both = [denoise(noisy, axes="ZYX", noise_model=own) for own in ("auto", "rician")]
        print_row(level, *psnrs([noisy, *both], [clean] * 3), both[1][..., :30].mean())


@contextmanager
def hyperstack(data: Path, count: int) -> Iterator[tuple[Path, tuple]]:
    """Write so many time points of 16-bit photon counts; yield the file and its shape."""
    volume = tifffile.imread(data / "volumes" / "colin27.tif")[:N_SLICES]
    volume = np.tile(volume, (1, *np.array(PLANE) // 128))
    shape, rng = (count, N_SLICES, N_CHANNELS, *PLANE), np.random.default_rng(0)
    planes = (rng.poisson(volume[z] / 8).astype("u2") for _, z, _ in np.ndindex(shape[:3]))
    with tempfile.TemporaryDirectory() as folder:
        options = {"shape": shape, "dtype": "u2", "metadata": {"axes": "TZCYX"}}
        tifffile.imwrite(path := Path(folder, "in.tif"), planes, imagej=True, **options)
        yield path, shape


def print_cost(shape: tuple, seconds: float, kilobytes: int) -> None:
    size = math.prod(shape)
    print_row(2 * size / 1e9, round(seconds), 1e6 * seconds / size, kilobytes // 1000)


def large_files(data: Path, time_points: tuple[int, ...] = (3, 30)) -> None:
    """Denoise hyperstacks from file to file, each in a process of its own."""
    print_header("GB", "seconds", "µs a pixel", "peak memory, MB")
    for count in time_points:
        with hyperstack(data, count) as (source, shape):
            words = ["denoise", source, "-o", source.with_name("out.tif"), "--quiet"]
            child = subprocess.Popen([sys.executable, "-m", "sklearn_bilevel", *words])
            (_, status, usage), seconds = timed(os.wait4, child.pid, 0)
            assert status == 0
            print_cost(shape, seconds, usage.ru_maxrss)


def cluster(data: Path, count: int = 30) -> None:
    """Denoise the same hyperstack on two Dask workers, each of which reads its own part."""

    def read(path: Path, block_id: tuple) -> np.ndarray:
        return np.array(tifffile.memmap(path, mode="r")[block_id[0], None])

    def peak() -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    print_header("GB", "seconds", "µs a pixel", "a worker's peak memory, MB")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with hyperstack(data, count) as (source, shape), Client(**options) as client:
        chunks = ((1,) * count, *shape[1:])
        array = dask.array.map_blocks(read, source, chunks=chunks, dtype="u2")
        mean, seconds = timed(denoise(array, axes="TZCYX").mean().compute)
        assert np.isclose(mean, array.mean().compute(), rtol=0.005)
        print_cost(shape, seconds, max(client.run(peak).values()))


if __name__ == "__main__":
    run_parts(__doc__, [volumes, films, flashes, magnitudes, large_files, cluster])
