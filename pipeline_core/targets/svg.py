"""SVG to pixels, without letting the file read anything else."""

import re
from pathlib import Path
from xml.etree import ElementTree

import resvg_py

from pipeline_core.errors import TargetError
from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import decode

# Not nested SVG, which could hold links of its own.
EMBEDDED_PICTURE = re.compile(r"\s*data:image/(png|jpe?g|gif|webp)[;,]")


def render_svg(path: Path, longest_side: int) -> Array:
    """RGBA, scaled to fit a square of `longest_side`."""
    try:
        root = ElementTree.parse(path).getroot()
        for element in root.iter():
            _drop_outside_links(element)
        png = resvg_py.svg_to_bytes(
            svg_string=ElementTree.tostring(root, encoding="unicode"),
            width=longest_side,
            height=longest_side,
            dpi=96,
            # Loading the system's fonts takes longer than drawing.
            skip_system_fonts=root.find(".//{*}text") is None,
        )
    except OSError as error:
        raise TargetError(f"{path} cannot be read: {error.strerror}. Check the path.") from error
    except (ValueError, LookupError, ElementTree.ParseError) as error:
        raise TargetError(
            f"{path} is not a readable SVG: {error}. Export it again as plain SVG."
        ) from error
    return decode(bytes(png))


def _drop_outside_links(element: ElementTree.Element) -> None:
    # resvg takes even "#name" for a file's name on these two.
    loads_files = element.tag.rpartition("}")[2] in ("image", "feImage")
    for key, link in list(element.attrib.items()):
        if key.rpartition("}")[2] == "href" and loads_files and not EMBEDDED_PICTURE.match(link):
            del element.attrib[key]
