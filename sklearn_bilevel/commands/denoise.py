"""Denoise TIFF, PNG and JPEG files, keeping their axes, calibration and dtype."""

import math
import re
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from .._checks import check_number
from .._typing import Array
from ..estimators.loading import load, load_pretrained
from ..estimators.parameters import settings_of
from ..files.arrays import Rounding
from ..files.formats import TIFF, format_of, images_in, is_image_name
from ..images.arrays import as_real_array, check_pixels
from ..operators.blur import check_psf
from ..pretrained.registry import ANALYSIS_MODELS, SYNTHESIS_MODELS
from ..stacks.axes import Axes
from ..stacks.blocks import denoise_stack
from ..stacks.deconvolution import deconvolve_stack
from ..stacks.levels import read_level
from ..stacks.parts import Denoiser, Request
from ..storage.archive import replacing
from .outputs import Outputs


def add_arguments(command: ArgumentParser) -> None:
    """Describe this command's own arguments."""
    add = command.add_argument
    add("inputs", nargs="+", type=Path, metavar="IN", help="files, or folders of them")
    add("-o", "--output", required=True, type=Path, metavar="OUT", help="a file or folder")
    add("--model", help="a saved model, or a pretrained one's name; default the best")
    add("--noise-level", type=float, help="of white noise; by default it is found")
    add("--noise-model", choices=("auto", "rician"), default="auto", help="rician for MRI")
    add("--remove-outliers", action="store_true", help="fill in hot and dead pixels")
    add("--psf", type=Path, help="a file with the image of a point: also undo that blur")
    add("--dtype", choices=("float32",), help="neither round nor clip; writes TIFF")


def run(options: Namespace) -> int:
    """Denoise every file that can be; return 1 if any could not."""
    check_number("--noise-level", options.noise_level, allow_zero=True, also=[None])
    inputs = [path for given in options.inputs for path in images_in(given)]
    is_single = is_image_name(options.output) and not options.output.is_dir()
    if is_single and len(inputs) > 1:
        raise ValueError(
            f"{len(inputs)} files need a folder to go to, not {options.output}."
        )
    request = Request(
        is_rician=options.noise_model == "rician",
        removes_outliers=options.remove_outliers,
        n_jobs=options.n_jobs,
        denoiser=options.model and _denoiser(options),
    )
    psfs = options.psf and _psfs(options)
    guarded = [*inputs, options.psf] if options.psf else inputs
    outputs, n_failed = Outputs(guarded, options.overwrite), 0
    for source in inputs:
        try:
            target = (
                options.output if is_single else options.output / _name(source, options)
            )
            outputs.prepare(target)
            _denoise_file(source, target, request, psfs, options)
            outputs.add(target)
        except (
            Exception
        ) as error:  # decoders raise all kinds, and the other files must go on
            print(f"{source} was skipped: {error}", file=sys.stderr)
            n_failed += 1
    if n_failed and len(inputs) > 1:
        print(f"{n_failed} of {len(inputs)} files were skipped.", file=sys.stderr)
    return int(n_failed > 0)


def _denoiser(options: Namespace) -> Denoiser:
    names = ANALYSIS_MODELS + SYNTHESIS_MODELS
    if options.model in names:
        estimator = load_pretrained(options.model)
    elif Path(options.model).exists():
        estimator = load(options.model)
    else:
        raise ValueError(
            f"--model {options.model} is no file, nor one of {', '.join(names)}."
        )
    estimator.set_params(n_jobs=options.n_jobs)
    if options.noise_level is not None:
        estimator.set_params(noise_level=options.noise_level)
    return Denoiser(estimator.model_, settings_of(estimator))


def _psfs(options: Namespace) -> Array:
    """Return the planes or the volumes of the PSF's file, one for each of its channels."""
    if options.model or options.remove_outliers or options.noise_model != "auto":
        raise ValueError("--psf cannot take --model, --noise-model or --remove-outliers.")
    with format_of(options.psf).open(options.psf) as (picture, *others):
        axes = Axes(_with_depth(picture.axes), picture.pixels.shape)
        psfs = axes.arranged(picture.pixels[(slice(None),) * len(axes.letters)])
    if others or math.prod(axes.shape[:-5]) > 1:
        raise ValueError(f"{options.psf} must hold one image or volume for each channel.")
    psfs = as_real_array(psfs, "psf").reshape(-1, *axes.shape[-3:]).astype(np.float64)
    psfs = psfs[:, 0] if psfs.shape[1] == 1 else psfs
    for psf in psfs:
        check_psf(psf)
    return psfs


def _name(source: Path, options: Namespace) -> str:
    needs_tiff = options.dtype is not None and format_of(source) != TIFF
    return source.with_suffix(".tif").name if needs_tiff else source.name


def _with_depth(letters: str) -> str:
    """Take a plain list of pages for slices. If they are unrelated, that will show."""
    return letters if {"T", "Z"} & set(letters) else re.sub("[IQ](?!.*[IQ])", "Z", letters)


def _denoise_file(
    source: Path, target: Path, request: Request, psfs: Array | None, options: Namespace
) -> None:
    label = None if options.quiet else source.name
    level = None if options.model else options.noise_level
    with replacing(target) as draft, format_of(source).open(source) as pictures:
        for picture in pictures:
            check_pixels(picture.pixels, "It")
        dtypes = [np.dtype(options.dtype or own.pixels.dtype.name) for own in pictures]
        with format_of(target).create(draft, pictures, dtypes) as results:
            for picture, result in zip(pictures, results, strict=True):
                axes = Axes(options.axes or _with_depth(picture.axes), picture.pixels.shape)
                stack = (picture.pixels, Rounding(result), axes)
                if psfs is None:
                    own = replace(request, given=read_level(level, axes))
                    denoise_stack(*stack, own, label)
                else:
                    deconvolve_stack(
                        *stack, psfs, label, noise_level=level, n_jobs=options.n_jobs
                    )
