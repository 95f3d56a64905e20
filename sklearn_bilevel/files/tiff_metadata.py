"""What a result keeps of a TIFF file's metadata, as options of tifffile's writer."""

from typing import Any
from xml.etree import ElementTree

import tifffile

ORIENTATION = 274  # the tag's number
# These tell how the pixels are stored, and are written anew.
IMAGEJ_LAYOUT = ("ImageJ", "images", "channels", "slices", "frames", "hyperstack")
OME_LAYOUT = (
    *("ID", "DimensionOrder", "Type", "BigEndian", "Interleaved", "SignificantBits"),
    *("SamplesPerPixel", "SizeX", "SizeY", "SizeZ", "SizeC", "SizeT"),
)


def kept_metadata(file: tifffile.TiffFile, series: Any) -> dict[str, Any]:
    """Return the writer's options, and the file's ``kind``."""
    page = series.keyframe
    kept: dict[str, Any] = {"kind": series.kind, "extrasamples": page.extrasamples or None}
    if "XResolution" in page.tags:
        kept |= {"resolution": page.resolution, "resolutionunit": page.resolutionunit}
    if page.colormap is not None:
        kept["colormap"] = page.colormap
    if ORIENTATION in page.tags:
        kept["extratags"] = [
            (ORIENTATION, "H", 1, int(page.tags[ORIENTATION].value), False)
        ]

    if series.kind == "imagej":
        kept["metadata"] = _without(file.imagej_metadata or {}, IMAGEJ_LAYOUT)
    elif series.kind == "ome":
        kept["metadata"] = _ome_metadata(file.ome_metadata or "", file.series.index(series))
    elif series.kind == "shaped":
        own = (file.shaped_metadata or ())[file.series.index(series)]
        kept["metadata"] = _without(own, ("shape", "axes", "truncated"))
    elif page.description:
        kept["metadata"] = {"description": page.description}
    return kept


def _ome_metadata(xml: str, index: int) -> dict[str, Any]:
    """Return an image's name and date, its sizes and intervals, and its channels' names."""
    image = ElementTree.fromstring(xml).findall("{*}Image")[index]
    pixels = image.findall("{*}Pixels")[0]
    kept = _without(image.attrib | pixels.attrib, OME_LAYOUT)
    for name in ("AcquisitionDate", "Description"):
        if text := image.findtext(f"{{*}}{name}"):
            kept[name] = text
    if channels := pixels.findall("{*}Channel"):
        kept["Channel"] = [_without(own.attrib, OME_LAYOUT) for own in channels]

    # The writer lists the planes in the order in which they are stored.
    slowest_first = [k for k in pixels.attrib["DimensionOrder"][::-1] if k in "TZC"]
    planes = [own.attrib for own in pixels.findall("{*}Plane")]
    planes.sort(key=lambda own: [int(own[f"The{k}"]) for k in slowest_first])
    if len(planes) == len(channels) * int(pixels.attrib["SizeZ"]) * int(
        pixels.attrib["SizeT"]
    ):
        kept["Plane"] = [_without(own, ("TheT", "TheZ", "TheC")) for own in planes]
    return kept


def _without(items: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name, value in items.items() if name not in names}
