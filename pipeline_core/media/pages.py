"""HTML pages. Everything written into them is escaped."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from pipeline_core.files import whole_file
from pipeline_core.geometry.plane import Array
from pipeline_core.media.images import encode

PAGES = Environment(
    loader=PackageLoader("pipeline_core", "."), autoescape=True, undefined=StrictUndefined
)


def write_page(path: Path, template: str, **content: Any) -> None:
    with whole_file(path) as partial:
        partial.write_text(PAGES.get_template(template).render(content), "utf-8", "replace")


def embedded(picture: Array, format: str) -> str:
    return (
        f"data:image/{format.lower()};base64,{base64.b64encode(encode(picture, format)).decode()}"
    )
