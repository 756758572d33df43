"""HTML pages. Everything written into them is escaped."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from pipeline_core.files import whole_file


def write_page(path: Path, template: str, **content: Any) -> None:
    pages = Environment(
        loader=PackageLoader("pipeline_core", "pages"), autoescape=True, undefined=StrictUndefined
    )
    with whole_file(path) as partial:
        partial.write_text(pages.get_template(template).render(content), "utf-8", "replace")
