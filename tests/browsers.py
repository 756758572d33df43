"""Real Chromium and a real server, for the tests of pages."""

import re
import shutil

import pytest
from playwright.sync_api import sync_playwright
from support import wait_for


@pytest.fixture(scope="module")
def chromium():
    """Call it with Chromium's options."""
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with sync_playwright() as playwright:
        yield lambda *options, path=None: playwright.chromium.launch(
            executable_path=path or program, args=options
        )


@pytest.fixture
def guide():
    """Call it with a project and `planemark guide`'s options. The process has its `links`."""
    projects = []

    def start(project, *options, launcher=()):
        projects.append(project)
        server = project.start(*launcher, "planemark", "guide", "--port", 0, *options)
        wait_for(lambda: server.poll() is not None or "//127.0.0.1" in server.output())
        assert server.poll() is None, server.output()
        server.links = re.findall(r"Open (\S+)", server.output())
        return server

    yield start
    for project in projects:
        project.end_processes()
