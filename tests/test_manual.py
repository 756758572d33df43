"""The manual keeps step with the commands, the params and itself."""

import re
import shlex

import pytest
import typer
from support import REPOSITORY

from pipeline_core.media.typed_files import flattened
from planemark.cli import app

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("[de]*/*.md")])
COMMANDS = sorted(
    {line for page in PAGES for line in re.findall(r"(?m)^planemark ([^>&\n]*)", page.read_text())}
)


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command_has_only_options_that_exist(line):
    name, *arguments = shlex.split(line, comments=True)
    command = typer.main.get_command(app).commands[name]
    assert command.make_context(name, arguments).args == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_param_is_described(params):
    described = "".join((REPOSITORY / f"docs/{p}.md").read_text() for p in ("params", "papers"))
    names = {key.rpartition(".")[2] for key in flattened(params.model_dump())}
    assert {name for name in names if not re.search(rf"[`.]{name}`", described)} == set()
