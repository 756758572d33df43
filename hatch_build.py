"""Packs the project template, whose files lie in the checkout where they do in a project."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Template(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        _, *names = Path(self.root, "planemark/template.txt").read_text("utf-8").splitlines()
        folder = "planemark/template/" if self.target_name == "wheel" else ""
        if version != "editable":
            build_data["force_include"] |= {name: folder + name for name in names}
