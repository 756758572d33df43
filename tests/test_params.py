import pytest
from support import REPOSITORY

from pipeline_core.errors import PlanemarkError
from pipeline_core.media.typed_files import set_yaml_value
from pipeline_core.store.params import load_params

SHIPPED = (REPOSITORY / "params.yaml").read_text()


def edited(tmp_path, old, new):
    assert old in SHIPPED
    (tmp_path / "params.yaml").write_text(SHIPPED.replace(old, new, 1))
    return tmp_path / "params.yaml"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  head: enc", "  haed: enc", r": homonav\.haed is not a known key\. Did you mean head"),
        (
            "  steps: 20\n",
            "  stpes: 20\n",
            r"profiles\.smoke\.homonav\.stpes .* Did you mean steps",
        ),
        ("  steps: 20\n", "  steps: 0\n", r"profiles\.smoke\.homonav\.steps is 0.*equal to 1"),
        ("stable_warp: 0.2", "stable_warp: 20", r": homonav\.views\.stable_warp is 20"),
        ("scale: [0.5, 1.0]", "scale: [1.0, 0.5]", "templates.scale .* lower end first"),
        ("input_side: 96", "input_side: 100", "multiple of 32"),
        ("learning_rate: 0.004", "learning_rate: 0,004", "learning_rate is '0,004'"),
        ("profile: quick", "profile: quik", "'quik' does not exist. Did you mean quick"),
        ("seed: 0", "seed: 0\nseed: 1", "line 6: found duplicate key"),
        ("  head:", "\thead:", r"line \d+: .* spaces"),
        ("    homonav:", "    homnav:", "profiles.smoke holds .*homnav"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(PlanemarkError, match=message) as caught:
        load_params(edited(tmp_path, old, new))
    assert "params.yaml" in str(caught.value)


def test_an_exponent_is_a_number(tmp_path):
    path = edited(tmp_path, "learning_rate: 0.004", "learning_rate: 1e-4")
    assert load_params(path, "smoke").homonav.learning_rate == 0.0001


def test_a_profile_overrides_one_nested_key(tmp_path):
    path = edited(tmp_path, "      steps: 20\n", "      steps: 20\n      views: {occlusion: 0}\n")
    views, shared = load_params(path, "smoke").homonav.views, load_params(path).homonav.views
    assert (views.occlusion, shared.occlusion, views.size) == (0, 0.4, shared.size)


def test_windows_line_ends_and_a_byte_order_mark_change_nothing(tmp_path):
    (tmp_path / "params.yaml").write_text(SHIPPED, "utf-8-sig", newline="\r\n")
    assert load_params(tmp_path / "params.yaml") == load_params(REPOSITORY / "params.yaml")


def test_setting_a_value_keeps_every_other_line(tmp_path):
    path = edited(tmp_path, "profile: quick", "profile: full")
    set_yaml_value(path, ["profile"], "quick")
    assert path.read_text() == SHIPPED
