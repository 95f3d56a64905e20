"""The command line, on files as programs write them."""

import struct
import subprocess
import sys
import zlib
from functools import partial

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps
from skimage import data

from sklearn_bilevel import TVDenoiser, add_noise, deconvolve, denoise, load
from sklearn_bilevel.__main__ import main
from sklearn_bilevel.commands import denoise as command
from sklearn_bilevel.files.tiff import open_tiff
from sklearn_bilevel.stacks import blocks

CLEAN = data.astronaut()[60:92, 200:248]
RGB = add_noise(CLEAN, 12, 0).round().clip(0, 255).astype(np.uint8)
GREY = RGB[..., 1]
RGBA = np.dstack([RGB, 255 * (CLEAN[..., 0] > 150).astype(np.uint8)])
STACK = np.array([np.roll(GREY, 5 * k, 1) * np.uint16(50 + k % 2) for k in range(12)])
STACK = STACK.reshape(2, 3, 2, *GREY.shape)
RAMP = np.outer([0, 257, 100], np.arange(256)).astype(np.uint16)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*words):
    return main([*map(str, words), "--quiet", "--n-jobs", "1"])


def rounded(array, axes, **options):
    result = denoise(array, axes=axes, **options)
    if array.dtype.kind == "f":
        return result.astype(array.dtype)
    return result.round().clip(np.iinfo(array.dtype).min, np.iinfo(array.dtype).max)


TIFFS = {  # an array, its axes, and how it is written
    "big-endian": (STACK[0, 0, 0], "YX", {"byteorder": ">"}),
    "BigTIFF": (STACK[0, :, 0].astype("f4"), "ZYX", {"bigtiff": True}),
    "compressed": (STACK[0], "ZCYX", {"compression": "zlib", "predictor": True}),
    "tiled": (STACK[0, 0, 0].view("i2") - 3000, "YX", {"tile": (16, 16)}),
    "planar": (RGB.transpose(2, 0, 1), "SYX", {"photometric": "rgb", "planarconfig": 2}),
    "alpha": (RGBA, "YXS", {"photometric": "rgb", "extrasamples": [2]}),
    "tinted": (GREY, "YX", {"photometric": "palette", "colormap": RAMP}),
    "inverted": (GREY, "YX", {"photometric": "miniswhite"}),
    "turned": (GREY, "YX", {"extratags": [(274, "H", 1, 6, True)]}),
    "ImageJ": (STACK, "TZCYX", {"imagej": True, "byteorder": ">"}),
    "ImageJ, one page listed": (STACK, "TZCYX", {"imagej": True, "truncate": True}),
    "OME": (STACK.swapaxes(1, 2), "TCZYX", {"ome": True, "compression": "zlib"}),
}


@pytest.mark.parametrize("name", TIFFS)
def test_a_tiff_comes_out_as_its_array_would(name):
    array, axes, options = TIFFS[name]
    options = {"photometric": "minisblack", "resolution": (4, 5)} | options
    tifffile.imwrite("in.TIF", array, metadata={"axes": axes}, **options)
    assert run("denoise", "in.TIF", "-o", "out.tif") == 0
    with tifffile.TiffFile("in.TIF") as before, tifffile.TiffFile("out.tif") as after:
        old, new = before.series[0], after.series[0]
        assert (new.axes, new.dtype, new.kind) == (axes, array.dtype, old.kind)
        assert_array_equal(new.asarray(), rounded(array, axes))
        for tag in (262, 274, 282, 283, 296, 320, 338):  # how the pixels are to be shown
            assert_array_equal(*(own.keyframe.tags.valueof(tag) for own in (old, new)))


@pytest.mark.parametrize("dtype", [[], ["--dtype", "float32"]])
def test_imagej_s_calibration_is_kept(dtype):
    kept = {
        "spacing": 0.3,
        "unit": "um",
        "finterval": 2.5,
        "Info": "a\nb",
        "mode": "composite",
    }
    metadata = kept | {"axes": "TZCYX", "LUTs": [(RAMP // 257).astype(np.uint8)] * 2}
    tifffile.imwrite("in.tif", STACK, imagej=True, metadata=metadata)
    assert run("denoise", "in.tif", "-o", "out.tif", "--noise-level", 600, *dtype) == 0
    with tifffile.TiffFile("out.tif") as file:
        assert kept.items() <= file.imagej_metadata.items()
        assert_array_equal(file.imagej_metadata["LUTs"], metadata["LUTs"])
        expected = denoise(STACK, 600, axes="TZCYX")
        assert_allclose(
            file.asarray(),
            expected if dtype else expected.clip(0),
            atol=0.01 if dtype else 0.5,
        )


def test_each_image_of_an_ome_file_keeps_its_calibration():
    times = [float(k) for k in range(6)]
    with tifffile.TiffWriter("in.ome.tif") as file:
        for k, volume in enumerate(STACK):
            metadata = {"axes": "ZCYX", "Name": f"well {k}", "PhysicalSizeX": 0.1 + k}
            metadata |= {"TimeIncrement": 3, "Channel": {"Name": ["DAPI", "GFP"]}}
            file.write(volume, metadata=metadata | {"Plane": {"DeltaT": times}})
    assert run("denoise", "in.ome.tif", "-o", "out") == 0
    old, new = (
        tifffile.xml2dict(tifffile.tiffcomment(name))["OME"]["Image"]
        for name in ("in.ome.tif", "out/in.ome.tif")
    )
    assert new == old
    assert_array_equal(
        tifffile.imread("out/in.ome.tif", series=1), rounded(STACK[1], "ZCYX")
    )


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_large_file_is_read_a_block_at_a_time(compression, monkeypatch):
    stack, sizes, denoise_block = np.vstack([STACK[0, 0]] * 20), [], blocks.denoise_block

    def watched(request, part, block):
        sizes.append(block.values.size)
        return denoise_block(request, part, block)

    tifffile.imwrite("in.tif", stack, compression=compression)
    expected = rounded(stack, "IYX", noise_level=600)
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 2**13)
    monkeypatch.setattr(blocks, "denoise_block", watched)
    assert (
        run("denoise", "in.tif", "-o", "out.tif", "--noise-level", 600, "--axes", "IYX")
        == 0
    )
    assert max(sizes) <= 2**13 < stack.size == sum(sizes)
    assert_array_equal(tifffile.imread("out.tif"), expected)


@pytest.mark.parametrize(
    "array",
    [GREY, STACK[0, 0, 0], RGB, RGBA, RGBA[..., 2:]],
    ids=["8", "16", "RGB", "RGBA", "LA"],
)
def test_a_png_comes_out_as_its_array_would(array):
    Image.fromarray(array).save("in.png", dpi=(254, 127))
    assert run("denoise", "in.png", "-o", "out.png") == 0
    with Image.open("out.png") as result:
        assert_array_equal(result, rounded(array, "YXS"[: array.ndim]))
        assert result.info["dpi"] == pytest.approx((254, 127))


def test_a_palette_s_colours_are_denoised_and_not_its_indices():
    (image := Image.fromarray(RGB).quantize()).save("in.png")
    assert run("denoise", "in.png", "-o", "out", "--dtype", "float32") == 0
    expected = denoise(np.asarray(image.convert("RGB")), axes="YXS")
    assert_allclose(tifffile.imread("out/in.tif"), expected, atol=1e-3)


def test_a_rotated_jpeg_looks_the_same_way_up():
    exif = Image.Exif()
    exif[274], exif[271] = 6, "a maker"
    Image.fromarray(RGB).save("in.JPG", exif=exif, quality=95)
    assert run("denoise", "in.JPG", "-o", "out") == 0
    with Image.open("out/in.JPG") as result:
        assert result.getexif()[271] == "a maker"
        shown = np.asarray(ImageOps.exif_transpose(result), float)
    assert np.std(shown - np.rot90(CLEAN, -1)) < 0.8 * np.std(RGB - CLEAN.astype(float))


def write_deep_png(path):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4)
            + content
            + struct.pack(">I", zlib.crc32(content))
        )

    rows = b"".join(b"\0" + (row.astype(">u2") * 257).tobytes() for row in RGB)
    header = b"IHDR" + struct.pack(">IIBBBBB", 48, 32, 16, 2, 0, 0, 0)
    chunks = map(chunk, (header, b"IDAT" + zlib.compress(rows), b"IEND"))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))


def write_truncated(path, **options):
    tifffile.imwrite(path, STACK, **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def write_unknown_codec(path):
    tifffile.imwrite(path, GREY)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["Compression"].overwrite(tifffile.COMPRESSION.JBIG)


BAD_FILES = {
    "deep.png": (write_deep_png, "16 bits"),
    "text.tif": (lambda path: path.write_text("no image"), "not a TIFF"),
    "cut.tif": (write_truncated, "truncated"),
    "cut-imagej.tif": (partial(write_truncated, imagej=True), "truncated"),
    "cut-one-page.tif": (partial(write_truncated, imagej=True, truncate=True), "truncated"),
    "cut-zlib.tif": (partial(write_truncated, compression="zlib"), "truncated"),
    "codec.tif": (write_unknown_codec, "JBIG"),
    "palette.tif": (lambda path: Image.fromarray(RGB).quantize().save(path), "palette"),
    "complex.tif": (lambda path: tifffile.imwrite(path, GREY.astype("c8")), "Complex"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_and_skipped(name, tmp_path, capsys):
    write, cause = BAD_FILES[name]
    write(tmp_path / name)
    Image.fromarray(GREY).save("zebra.png")
    assert run("denoise", ".", "-o", "out") == 1
    message = capsys.readouterr().err
    assert f"{name} was skipped" in message
    assert cause in message
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["zebra.png"]


@pytest.mark.parametrize("kind", [{}, {"imagej": True}, {"ome": True}])
@pytest.mark.parametrize("storage", [{}, {"truncate": True}, {"compression": "zlib"}])
def test_a_tiff_cut_anywhere_is_read_whole_or_refused(kind, storage, tmp_path):
    if "ome" in kind and "truncate" in storage:
        storage = {"tile": (16, 16)}  # OME lists every page
    path = tmp_path / "cut.tif"
    tifffile.imwrite(path, STACK, **kind, **storage)
    whole = path.read_bytes()
    for length in np.linspace(8, len(whole), 60, dtype=int):
        path.write_bytes(whole[:length])
        try:
            with open_tiff(path) as (picture,):
                pixels = picture.pixels[(slice(None),) * len(picture.pixels.shape)]
        except Exception:
            assert length < len(whole)
        else:
            assert np.array_equal(pixels.ravel(), STACK.ravel())


def test_nothing_is_overwritten_unasked_and_an_input_never(tmp_path, capsys):
    for folder in ("a", "b"):
        (tmp_path / folder).mkdir()
        Image.fromarray(GREY).save(f"{folder}/x.png")
    (tmp_path / "old.png").write_text("old")
    before = (tmp_path / "a/x.png").read_bytes()
    for words, cause in (
        (("a", "-o", "a", "--overwrite"), "is an input"),
        (("a/x.png", "-o", "b/../a/x.png", "--overwrite"), "is an input"),
        (("a/x.png", "-o", "old.png"), "--overwrite"),
        (("a", "b", "-o", "both", "--overwrite"), "another input's result"),
        (("a/x.png", "-o", "new.png", "--dtype", "float32"), "Write a .tif"),
    ):
        assert run("denoise", *words) == 1
        assert cause in capsys.readouterr().err
    assert (tmp_path / "a/x.png").read_bytes() == before
    assert (tmp_path / "old.png").read_text() == "old"
    assert run("denoise", "a/x.png", "-o", "old.png", "--overwrite") == 0
    assert (tmp_path / "old.png").read_bytes() == (tmp_path / "both/x.png").read_bytes()


def test_an_interrupted_run_leaves_no_file(tmp_path, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    tifffile.imwrite("in.tif", GREY)
    monkeypatch.setattr(command, "denoise_stack", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run("denoise", "in.tif", "-o", "out.tif")
    assert [path.name for path in tmp_path.iterdir()] == ["in.tif"]


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_saved_model_gives_what_its_transform_does(ndim):
    volume = STACK[:, :, 0].reshape(6, *GREY.shape).astype("f4")
    model = TVDenoiser(400, spatial_ndim=ndim).fit([volume] if ndim == 3 else volume)
    model.save("tv.npz")
    tifffile.imwrite("in.tif", volume)
    assert run("denoise", "in.tif", "-o", "out.tif", "--model", "tv.npz") == 0
    assert_array_equal(tifffile.imread("out.tif"), model.transform(volume))


def test_fit_pairs_files_by_name(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sklearn_bilevel.learning.optimizers.MIN_STEPS", 10)
    clean = {
        name: data.camera()[y : y + 64, 200:264]
        for name, y in zip("abc", (80, 150, 300), strict=True)
    }
    for folder in ("noisy", "clean"):
        (tmp_path / folder).mkdir()
    for name, image in clean.items():
        tifffile.imwrite(f"noisy/{name}.tif", add_noise(image, 20))
        Image.fromarray(image).save(f"clean/{name.replace('a', 'd')}.png")
    words = ("fit", "noisy", "clean", "-o", "model.npz", "--init", "gray-fast")
    assert run(*words, "--max-time", 600) == 0
    message = capsys.readouterr().err
    assert "a.tif has no partner" in message
    assert "d.png has no partner" in message
    assert load("model.npz").noise_level_ == pytest.approx(20, rel=0.05)
    assert load("model.npz").n_iter_ > 0

    Image.fromarray(clean["b"][::-1]).save("clean/b.png")
    assert run(*words, "--overwrite") == 1
    assert "Pair b.tif does not match: its target is flipped" in capsys.readouterr().err


def test_the_package_runs_as_a_program():
    words = [sys.executable, "-m", "sklearn_bilevel", "denoise", "absent.tif", "-o", "out"]
    result = subprocess.run(words, capture_output=True, text=True)
    assert result.returncode == 1
    assert "absent.tif was skipped" in result.stderr


@pytest.mark.parametrize("psf_axes", ["YX", "CYX", "ZCYX"])
def test_a_psf_deconvolves_each_plane_or_volume(psf_axes, rng, capsys):
    stack = np.concatenate(STACK)[None, ..., :16, :20].astype("f4")
    psf = rng.uniform(1, 2, (3, 2, 3, 3)[-len(psf_axes) :]).astype("f4")
    for name, array, axes in (("in.tif", stack, "TZCYX"), ("psf.tif", psf, psf_axes)):
        tifffile.imwrite(name, array, imagej=True, metadata={"axes": axes})
    assert run("denoise", "in.tif", "-o", "out.tif", "--psf", "psf.tif") == 0
    part = np.s_[:] if psf_axes == "ZCYX" else 4
    expected = deconvolve(stack[0, part], psf, channel_axis=-3)
    assert_allclose(tifffile.imread("out.tif")[part], expected, rtol=1e-4)

    assert run("denoise", "in.tif", "-o", "psf.tif", "--psf", "psf.tif", "--overwrite") == 1
    tifffile.imwrite("psf.tif", np.zeros((5, 5)))
    assert run("denoise", "in.tif", "-o", "new.tif", "--psf", "psf.tif") == 1
    assert "sum well above 0" in capsys.readouterr().err
