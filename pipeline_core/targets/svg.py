"""SVG to pixels, without letting the file read anything else."""

import re
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import resvg_py
from PIL import ImageFont

from pipeline_core.console import say
from pipeline_core.errors import TargetError
from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import Encoded, decode

# Not nested SVG, which could hold links of its own.
EMBEDDED_PICTURE = re.compile(r"\s*data:image/(png|jpe?g|gif|webp)[;,]")


def is_svg(file: Encoded) -> bool:
    is_named_so = file.name.lower().endswith(".svg")
    return is_named_so or bool(re.match(rb"[\xef\xbb\xbf\s]*<(\?xml|!|svg)", file.content[:200]))


def render_svg(file: Encoded, longest_side: int) -> Array:
    """RGBA, scaled to fit a square of `longest_side`."""
    try:
        root = ElementTree.fromstring(file.content)
        for element in root.iter():
            _drop_outside_links(element)
        has_text = root.find(".//{*}text") is not None
        draw = partial(
            resvg_py.svg_to_bytes,
            svg_string=ElementTree.tostring(root, encoding="unicode"),
            width=longest_side,
            height=longest_side,
            dpi=96,
            # Loading the system's fonts takes longer than drawing.
            skip_system_fonts=not has_text,
        )
        png = draw()
        if has_text and png != (png := _with_fallback_font(draw)):
            say(
                f"{file.name} has text in a font that is not installed, so another is used. "
                "To match the real lettering, install the font or convert the text to paths."
            )
    except (ValueError, LookupError, ElementTree.ParseError) as error:
        raise TargetError(
            f"{file.name} is not a readable SVG: {error}. Export it again as plain SVG."
        ) from error
    return decode(bytes(png))


def _with_fallback_font(draw: Callable[..., bytes]) -> bytes:
    """resvg's last resort is the serif family. Pillow has a font even where the system has none."""
    font: Any = ImageFont.load_default(1)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "fallback.otf")).write_bytes(font.font_bytes)
        return draw(font_files=[str(path)], serif_family=font.getname()[0])


def _drop_outside_links(element: ElementTree.Element) -> None:
    # resvg takes even "#name" for a file's name on these two.
    loads_files = element.tag.rpartition("}")[2] in ("image", "feImage")
    for key, link in list(element.attrib.items()):
        if key.rpartition("}")[2] == "href" and loads_files and not EMBEDDED_PICTURE.match(link):
            del element.attrib[key]
