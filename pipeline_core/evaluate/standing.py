"""The one line of a report that changes after it is written: whether its model was promoted."""

import re

from markupsafe import escape

LINE = re.compile(r'(?<=<dd id="standing">).*?(?=</dd>)', re.DOTALL)


def as_sentence(decision: str) -> str:
    return f"{decision[:1].upper()}{decision[1:]}."


def with_standing(page: str, decision: str) -> str:
    return LINE.sub(lambda _: escape(as_sentence(decision)), page, count=1)
