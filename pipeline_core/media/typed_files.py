"""Files that people type: read into strict models, with errors that name the key."""

import difflib
from collections.abc import Callable, Mapping
from functools import reduce
from operator import getitem, setitem
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, RootModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from pipeline_core.errors import FormatError
from pipeline_core.files import whole_file

Key = tuple[str | int, ...]


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def read_yaml(path: Path) -> Any:
    # Not PyYAML, which reads 1e-4 as text where DVC reads a number.
    try:
        return YAML(typ="safe", pure=True).load(path)
    except OSError as error:
        raise FormatError(f"{path}: {error.strerror}. Check the path.") from error
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise FormatError(
            f"{place}: {problem}. Write it as YAML in UTF-8, indented with spaces."
        ) from error


def set_yaml_value(path: Path, key: list[str | int], value: object) -> None:
    edit_yaml(path, lambda document: setitem(reduce(getitem, key[:-1], document), key[-1], value))


def edit_yaml(path: Path, change: Callable[[Any], None]) -> bool:
    """Keep the comments and the layout. Returns whether anything changed."""
    editor = YAML()
    editor.preserve_quotes, editor.width = True, 4096
    editor.indent(sequence=4, offset=2)
    editor.representer.add_representer(
        type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    before = read_yaml(path)
    change(document := editor.load(path))
    if document == before:
        return False
    with whole_file(path) as partial:
        editor.dump(document, partial)
    return True


def flattened(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        is_nested = isinstance(value, Mapping)
        flat |= flattened(value, f"{prefix}{key}.") if is_nested else {f"{prefix}{key}": value}
    return flat


def dotted(key: Key) -> str:
    return ".".join(map(str, key))


def validate[Model: BaseModel](
    model: type[Model], content: Any, source: Path | str, name_key: Callable[[Key], str] = dotted
) -> Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the cause.
        problem = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
        key = problem["loc"]
        if problem["type"] == "extra_forbidden":
            cause = f"is not a known key. {suggestion(str(key[-1]), _keys_at(model, key[:-1]))}"
        elif problem["type"] == "missing":
            cause = "is missing. Add it."
        elif problem["type"] == "model_type":
            cause = f"is {problem['input']!r:.60}. Give keys with values."
        else:
            cause = f"is {problem['input']!r:.60}. {problem['msg'].removeprefix('Value error, ')}."
        raise FormatError(f"{source}: {name_key(key) or 'the content'} {cause}") from error


def suggestion(typed: str, known: list[str]) -> str:
    close = difflib.get_close_matches(typed, known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(known)}."


def _keys_at(model: Any, key: Key) -> list[str]:
    model = model.model_fields["root"].annotation if issubclass(model, RootModel) else model
    for part in key:
        # Inside a dict or a list, the last type argument is that of the items.
        model = get_args(model)[-1] if get_args(model) else model.model_fields[part].annotation
    return list(model.model_fields)
