import json
import shutil

import numpy as np
import pytest
from PIL import Image
from support import REPOSITORY, TILTED, ground, pasted

from pipeline_core.errors import PlanemarkError, TargetError
from pipeline_core.geometry.plane import project
from pipeline_core.media.images import read_rgb
from pipeline_core.targets.labelled import read_labelled_set
from pipeline_core.targets.render import Source, render_target
from pipeline_core.targets.sources import add_sources, read_sources, render_folder
from pipeline_core.targets.target import load_targets, save_targets

CAT = REPOSITORY / "targets/cat.jpg"
L_SHAPE = '<path d="M10 10H30V70H50V90H10Z" {}/>'


def svg(folder, body):
    namespace = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'
    (folder / "drawn.svg").write_text(f'<svg {namespace} viewBox="0 0 100 100">{body}</svg>')
    return Source(folder / "drawn.svg", "drawn")


def test_the_examples_are_thirteen_shapes_and_three_photos():
    targets = render_folder(REPOSITORY / "targets", 256)
    assert [target.kind for target in targets] == ["shape"] * 5 + ["photo"] * 3 + ["shape"] * 8


def test_a_box_is_cut_pixel_for_pixel():
    target = render_target(Source(CAT, "cat", box=(20, 30, 219, 129)))
    assert (target.image == read_rgb(CAT)[30:130, 20:220]).all()
    assert project(target.reference_from_target, [[0, 0]]) == pytest.approx(np.array([[20, 30]]))


def test_four_corners_are_rectified(tmp_path, astronaut):
    Image.fromarray(pasted(astronaut.image, TILTED)).save(tmp_path / "tilted.png")
    target = render_target(Source(tmp_path / "tilted.png", "a", corners=TILTED, size_mm=(1, 1)))
    expected = np.asarray(Image.fromarray(astronaut.image).resize(target.wh))
    assert np.abs(target.image - expected.astype(int)).mean() < 6


@pytest.mark.parametrize(
    "body",
    [
        L_SHAPE.format(""),
        L_SHAPE.format('fill="white"'),
        '<rect width="100" height="100" fill="navy"/>' + L_SHAPE.format('fill="yellow"'),
        '<rect width="100" height="100" fill="white"/>' + L_SHAPE.format(""),
        '<path d="M20 10V80H50" fill="none" stroke="currentColor" stroke-width="20"/>',
    ],
)
def test_a_shape_is_its_ink_whatever_the_colours(tmp_path, body):
    target = render_target(svg(tmp_path, body))
    assert (target.kind, target.aspect) == ("shape", 0.5)
    assert target.mask.mean() / 255 == pytest.approx(2000 / 3200, abs=0.01)


def test_a_black_and_white_picture_is_a_shape_with_its_box_on_the_inks_edges(tmp_path):
    picture = np.full((100, 100), 255, np.uint8)
    picture[10:90, 10:30] = picture[70:90, 10:50] = 0
    Image.fromarray(picture).save(tmp_path / "mask.png")
    target = render_target(Source(tmp_path / "mask.png", "mask"))
    corners = project(target.reference_from_target, target.corners_xy)[[0, 2]]
    assert corners == pytest.approx(np.array([[9.5, 9.5], [49.5, 89.5]]))


@pytest.mark.parametrize("attribute", ["href", "xlink:href"])
def test_an_svg_cannot_read_another_file(tmp_path, attribute):
    with pytest.raises(TargetError, match="is empty"):
        render_target(svg(tmp_path, f'<image {attribute}="{CAT}" width="100" height="100"/>'))


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ({"box": (0, 0, 900, 200)}, "box 0,0,900,200 lies outside the 451x300 image"),
        ({"box": (200, 200, 10, 10)}, "out of order"),
        ({"box": (0, 0, 8, 8)}, "only 9x9 pixels"),
        ({"corners": [[0, 0], [0, 99], [99, 99], [99, 0]]}, "clockwise"),
        ({"box": (0, 0, float("nan"), 99)}, "out of order"),
    ],
)
def test_a_bad_box_is_named(marks, message):
    with pytest.raises(TargetError, match=f"cat.jpg.*{message}"):
        render_target(Source(CAT, "cat", **marks))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("broken.jpg", "text", "broken.jpg is not a picture"),
        ("broken.svg", "<svg", "broken.svg is not a readable SVG"),
        ("empty.svg", '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 9"/>', "is empty"),
        ("Cat.png", "", "same target name"),
        ("dog.yaml", "kind: photo", "dog.yaml has no picture"),
        ("cat.yaml", "bx: [0, 0, 99, 99]", "cat.yaml: bx .* Did you mean box"),
        ("cat.yaml", "format: 9", "Upgrade Planemark"),
    ],
)
def test_a_bad_file_in_the_folder_is_named(tmp_path, name, content, message):
    shutil.copy(CAT, tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(PlanemarkError, match=message):
        render_folder(tmp_path, 256)


@pytest.mark.parametrize("box", ["[1, 2, 99, 98]", "1,2,99,98", "1, 2, 99, 98", "1 2 99 98"])
def test_a_box_may_be_typed_as_on_the_command_line(tmp_path, box):
    shutil.copy(CAT, tmp_path)
    (tmp_path / "cat.yaml").write_text(f"box: {box}\nsize_mm: 210x297")
    (source,) = read_sources(tmp_path)
    assert (source.box, source.size_mm) == ((1, 2, 99, 98), (210, 297))


def test_an_added_target_keeps_its_identity(tmp_path):
    source = Source(CAT, "猫 2.0", box=(1, 2, 99, 98))
    add_sources([source], tmp_path)
    assert [added.identity for added in read_sources(tmp_path)] == [source.identity]
    assert Source(CAT, "猫 2.0", box=(1, 2, 99, 99)).identity != source.identity


@pytest.mark.parametrize(
    "second", [Source(CAT, "A"), Source(CAT, "../b"), Source(CAT, "b", box=(0, 0, 999, 9))]
)
def test_nothing_is_added_if_one_target_is_bad(tmp_path, second):
    with pytest.raises(TargetError):
        add_sources([Source(CAT, "a"), second], tmp_path)
    assert not list(tmp_path.iterdir())


def test_targets_come_back_as_they_were_saved(tmp_path, astronaut, arrow):
    save_targets([astronaut, arrow], tmp_path)
    for saved, loaded in zip([astronaut, arrow], load_targets(tmp_path), strict=True):
        assert (loaded.identity, loaded.kind, loaded.wh) == (saved.identity, saved.kind, saved.wh)
        assert (loaded.mask == saved.mask).all()


def test_a_labelled_set_from_windows_opens(tmp_path):
    (tmp_path / "references").mkdir()
    Image.fromarray(ground()).save(tmp_path / "references/a.png")
    truth = {"targets": [{"name": "a", "reference": "references\\a.png", "box": [0, 0, 99, 49]}]}
    (tmp_path / "truth.json").write_text(json.dumps(truth), "utf-16")
    assert render_target(read_labelled_set(tmp_path / "truth.json").sources[0]).wh == (100, 50)


def test_text_in_a_missing_font_is_drawn_and_said(tmp_path, capsys):
    (path := tmp_path / "fifty.svg").write_text(
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 100 100">'
        '<circle cx="50" cy="50" r="44" fill="none" stroke="black" stroke-width="8"/>'
        '<text x="24" y="66" font-size="46" font-family="No Such Font">50</text></svg>'
    )
    mask = render_target(Source(path, "fifty")).mask
    middle = slice(len(mask) // 3, -len(mask) // 3)
    assert 0.1 < mask[middle, middle].mean() / 255 < 0.6
    assert "a font that is not installed" in capsys.readouterr().err
