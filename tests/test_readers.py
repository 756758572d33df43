"""Whatever a typed file holds, it is read or gives one message that names it."""

import json
import shutil
from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import REPOSITORY

from pipeline_core.errors import PlanemarkError
from pipeline_core.evaluate.pair_list import read_pairs
from pipeline_core.media.typed_files import read_yaml
from pipeline_core.store.params import load_params
from pipeline_core.targets.labelled import read_labelled_set
from pipeline_core.targets.sources import read_sources, render_folder

CORNERS = [[10, 10], [200, 12], [210, 150], [8, 140]]
NOTES = {"corners": CORNERS, "size_mm": [400, 300], "regions": {"façade": [20, 20, 60, 60]}}
TRUTH = {
    "targets": [{"name": "façade", "reference": "cat.jpg", "box": [0, 0, 200, 150]}],
    "photos": [{"file": "cat.jpg", "target": "façade", "corners": CORNERS, "also": []}],
}
FILES = {
    "params.yaml": (read_yaml(REPOSITORY / "params.yaml"), load_params),
    "cat.yaml": (NOTES, lambda path: render_folder(path.parent, 128)),
    "truth.json": (TRUTH, read_labelled_set),
}
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=6,
)


def write(factory, name, content):
    folder = factory.mktemp("typed")
    shutil.copy(REPOSITORY / "targets/cat.jpg", folder)
    (folder / name).write_bytes(content)
    return folder / name


def complaint(read, path):
    try:
        read(path)
    except PlanemarkError as error:
        return str(error)
    return None


def with_one_value_changed(content, data):
    if not isinstance(content, dict | list) or not content or data.draw(st.integers(0, 4)) == 4:
        return data.draw(VALUES)
    key = data.draw(
        st.sampled_from(list(content if isinstance(content, dict) else range(len(content))))
    )
    changed = deepcopy(content)
    changed[key] = with_one_value_changed(content[key], data)
    return changed


@pytest.mark.parametrize("name", FILES)
@given(st.data())
def test_any_value_anywhere(tmp_path_factory, name, data):
    content, read = FILES[name]
    path = write(tmp_path_factory, name, json.dumps(with_one_value_changed(content, data)).encode())
    assert str(path.parent) in (complaint(read, path) or str(path))


@pytest.mark.parametrize("name", [*FILES, "pairs.csv"])
@given(content=st.binary(max_size=40) | st.text('imageAB,;"\n\t:-[]{}&*!%1x. ').map(str.encode))
def test_any_bytes(tmp_path_factory, name, content):
    path = write(tmp_path_factory, name, content)
    read = read_pairs if name == "pairs.csv" else FILES[name][1]
    assert str(path.parent) in (complaint(read, path) or str(path))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings_change_nothing(tmp_path_factory, encoding):
    def saved(name):
        text = json.dumps(FILES[name][0], indent=1, ensure_ascii=False).replace("\n", "\r\n")
        return write(tmp_path_factory, name, text.encode(encoding))

    assert load_params(saved("params.yaml")) == load_params(REPOSITORY / "params.yaml")
    assert list(read_sources(saved("cat.yaml").parent)[0].regions) == ["façade"]
    assert read_labelled_set(saved("truth.json")).photos[0].target == "façade"
