"""Learn a model from noisy files and, if there are any, clean ones of the same names."""

import math
import re
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

import numpy as np

from .._typing import Array
from ..estimators.analysis import AnalysisOperatorLearner
from ..files.arrays import RawArray
from ..files.formats import format_of, images_in
from ..images.arrays import RGBA
from ..images.containers import Layout
from ..images.windows import as_planes
from ..pretrained.registry import ANALYSIS_MODELS, read_pretrained
from ..stacks.axes import Axes
from .outputs import Outputs

STARTS = {1: "gray", 3: "color"}  # by channels; any other number is learned from scratch
MAPPED_VALUES = 2**22  # smaller files are read, as each map keeps its file open


def add_arguments(command: ArgumentParser) -> None:
    """Describe this command's own arguments."""
    add = command.add_argument
    add("noisy", type=Path, metavar="NOISY", help="a file, or a folder of them")
    add("clean", type=Path, metavar="CLEAN", nargs="?", help="or second noisy frames")
    add("-o", "--output", required=True, type=Path, metavar="MODEL", help="an .npz file")
    add("--init", choices=ANALYSIS_MODELS, help="the model to start from; default the best")
    add("--max-time", type=float, default=60, metavar="SECONDS", help="default 60")


def run(options: Namespace) -> int:
    """Fit a model and save it."""
    folders = [own for own in (options.noisy, options.clean) if own is not None]
    inputs = [path for folder in folders for path in images_in(folder)]
    Outputs(inputs, options.overwrite).prepare(options.output)
    pairs = _matched(folders)
    files = [[_read_volumes(path, options.axes) for path in paths] for paths in pairs]
    init = options.init or STARTS.get(len(files[0][0][0]))
    layout = read_pretrained(init).model.layout if init else Layout(channel_axis=-1)

    names: list[str] = []
    images: list[list[Array]] = [[] for _ in folders]
    for paths, sides in zip(pairs, files, strict=True):
        if len({tuple(own.shape for own in volumes) for volumes in sides}) > 1:
            raise ValueError(f"{paths[0]} and {paths[1]} differ in shape.")
        for own, volumes in zip(images, sides, strict=True):
            own += _as_images(volumes, layout)
        names += [paths[0].name] * (len(images[0]) - len(names))

    start: dict[str, Any] = {"init": init} if init else {"penalty": "log"}
    model = AnalysisOperatorLearner(
        channel_axis=layout.channel_axis,
        spatial_ndim=layout.spatial_ndim,
        max_time=options.max_time,
        n_jobs=options.n_jobs,
        verbose=not options.quiet,
        random_state=0,
        **start,
    )
    try:
        model.fit(*images)
    except ValueError as error:
        numbered = r"\b(Pair|Image|target) (\d+)"
        message = re.sub(numbered, lambda k: f"{k[1]} {names[int(k[2])]}", str(error))
        raise ValueError(message) from error
    model.save(options.output)
    return 0


def _matched(folders: list[Path]) -> list[tuple[Path, ...]]:
    """Return the files that share a name but for its suffix, and list all others."""
    if len(folders) == 1 or not any(own.is_dir() for own in folders):
        return list(zip(*map(images_in, folders), strict=True))
    sides: list[dict[str, Path]] = [{} for _ in folders]
    for side, folder in zip(sides, folders, strict=True):
        for path in images_in(folder):
            if side.setdefault(path.stem, path) != path:
                raise ValueError(f"{path} and {side[path.stem]} have the same name.")
    noisy, clean = sides
    for stem in sorted(noisy.keys() ^ clean.keys()):
        print(f"{(noisy | clean)[stem]} has no partner, and is left out.", file=sys.stderr)
    if not noisy.keys() & clean.keys():
        raise ValueError("No noisy file has a clean one of the same name.")
    return [(path, clean[stem]) for stem, path in noisy.items() if stem in clean]


def _read_volumes(path: Path, letters: str | None) -> list[Array]:
    """Return a file's stacks in the internal layout, without alpha."""
    volumes = []
    try:
        with format_of(path).open(path) as pictures:
            for picture in pictures:
                axes = Axes(letters or picture.axes, picture.pixels.shape)
                array = axes.arranged(_as_array(picture.pixels))
                if picture.photometric == "rgb" and array.shape[-4] == RGBA:
                    array = array[..., :3, :, :, :]
                volumes += [array[index] for index in np.ndindex(array.shape[:-4])]
    except Exception as error:  # decoders raise all kinds
        raise ValueError(f"{path} cannot be read: {error}") from error
    return volumes


def _as_array(pixels: Any) -> Array:
    if isinstance(pixels, RawArray) and math.prod(pixels.shape) > MAPPED_VALUES:
        return pixels.mapped()
    return pixels[(slice(None),) * len(pixels.shape)]


def _as_images(volumes: list[Array], layout: Layout) -> list[Array]:
    """Split volumes into the channels and the planes that a layout has no axis for."""
    if layout.channel_axis is None:
        volumes = [channel[None] for volume in volumes for channel in volume]
    if layout.spatial_ndim == 2:
        volumes = [plane for volume in volumes for plane in as_planes(volume)]
    return list(map(layout.to_external, volumes))
