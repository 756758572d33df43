"""What a flow run tells its user, on the terminal and in Prefect's UI alike."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from typing import Any, TextIO

from prefect import get_run_logger
from prefect.exceptions import MissingContextError

from pipeline_core.evaluate.gate import Decision
from tasks.registry import as_markdown


class _Relay:
    def __init__(self, terminal: TextIO) -> None:
        self._terminal = terminal

    def write(self, text: str) -> int:
        # A progress bar starts with a carriage return.
        if text.strip() and not text.startswith("\r"):
            with suppress(MissingContextError):
                get_run_logger().info(text.strip())
        return self._terminal.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._terminal, name)


@contextmanager
def relayed_to_prefect() -> Iterator[None]:
    """Each message goes to the log of the task that says it, or else to the flow's."""
    with redirect_stderr(_Relay(sys.stderr)):
        yield


def summary(stages: dict[str, tuple[str, float]], outcome: str, decision: Decision) -> str:
    """In Markdown."""
    lines = [f"**{as_markdown(outcome)}**", "", "| Stage | Outcome | Seconds |", "| --- " * 3 + "|"]
    lines += [f"| {name} | {state} | {seconds:.0f} |" for name, (state, seconds) in stages.items()]
    if decision.comparisons:
        lines += ["", "| Test | Target | Champion | Candidate | |", "| --- " * 5 + "|"]
        lines += [
            f"| {c.test} | {as_markdown(c.target)} | {c.champion:.2f} | {c.candidate:.2f} "
            f"| {'worse' if c.is_worse else ''} |"
            for c in decision.comparisons
        ]
    return "\n".join(lines)
