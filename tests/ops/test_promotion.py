import json
import shutil

import pytest
from support import REPOSITORY, TILTED, save_visit

from pipeline_core.errors import ProjectError
from pipeline_core.files import fingerprint
from tasks.promotion import promote_if_no_worse

pytestmark = pytest.mark.ops
RUINOUS_RATE_SHARE = 50


def test_a_damaged_candidate_is_refused_and_the_champion_still_serves(trained):
    (labelled := trained.root / "labelled/visits").mkdir(parents=True)
    save_visit(labelled / "a.jpg")
    truth = {
        "targets": [{"name": "astronaut", "reference": "../../targets/astronaut.jpg"}],
        "photos": [{"file": "a.jpg", "target": "astronaut", "corners": TILTED.tolist()}],
    }
    (labelled / "truth.json").write_text(json.dumps(truth))
    champion = fingerprint(trained.project.champion)
    trained.set("homonav.encoder.rate_share", RUINOUS_RATE_SHARE)
    printed = trained.planemark("run").stderr
    assert "Not promoted" in printed
    assert "on labelled photos" in printed
    assert "astronaut fell" in trained.registry.get("2").tags["decision"]
    assert int(trained.registry.get("champion").version) == 1
    assert fingerprint(trained.project.champion) == champion
    assert trained.serves()
    assert "Another bundle is waiting" in trained.planemark("align", labelled).stderr

    trained.planemark("promote", "2")
    assert fingerprint(trained.project.champion) == fingerprint(trained.project.bundle)
    trained.planemark("promote", "1")
    assert fingerprint(trained.project.champion) == champion
    assert int(trained.registry.get("champion").version) == 1
    assert "up to date" in trained.dvc("status").stdout
    tags = trained.registry.get("2").tags
    assert [tags[f"decision.{n}"].split(": ", 1)[1][:25] for n in (1, 2, 3)] == [
        "refused: beside version 1",
        "promoted: chosen by hand,",
        "set aside by hand for ver",
    ]
    page = trained.project.report.read_text()
    assert "This model is worse than the shipped one." in page
    assert "a.jpg: astronaut is missed" in page
    assert '<dd id="standing">Set aside by hand for version 1.</dd>' in page


def test_a_champion_that_is_tracked_but_absent_is_not_replaced_unjudged(trained):
    champion = fingerprint(trained.project.champion)
    shutil.rmtree(trained.project.champion)
    assert not promote_if_no_worse(trained.project, trained.params).promote
    assert fingerprint(trained.project.champion) == champion

    shutil.rmtree(trained.project.champion)
    shutil.rmtree(trained.root / ".dvc/cache")
    with pytest.raises(ProjectError, match="dvc pull"):
        promote_if_no_worse(trained.project, trained.params)


def test_after_a_useless_first_model_the_same_photos_still_align(empty, tmp_path):
    empty.add_examples("astronaut.jpg", "coffee.jpg")
    (before,) = empty.align(save_visit(tmp_path / "visit.png"))
    empty.set("homonav.encoder.rate_share", RUINOUS_RATE_SHARE)
    assert "Not promoted: beside the shipped model" in empty.planemark("run").stderr
    assert not empty.project.champion.exists()
    (after,) = empty.align(tmp_path / "visit.png")
    assert (after["verdict"], after["corners"]) == ("aligned", before["corners"])
    assert empty.align(tmp_path / "visit.png", "--model", "1")[0]["verdict"] == "absent"
    assert "version 1 stays refused" in empty.planemark("run").stderr


def test_a_new_target_is_found_at_once_then_judged_too_and_a_rollback_holds(trained):
    trained.add_examples("coffee.jpg")
    assert trained.align(REPOSITORY / "targets/coffee.jpg")[0]["verdict"] == "aligned"
    assert (
        "Promoted: beside version 1, none of 3 targets is worse" in trained.planemark("run").stderr
    )
    assert "up to date" in trained.dvc("status").stdout
    assert [line["target"] for line in trained.align(REPOSITORY / "targets/astronaut.jpg")] == [
        "astronaut"
    ]

    trained.planemark("promote", "1")
    assert "version 2 stays set aside by hand" in trained.planemark("run").stderr
    assert int(trained.registry.get("champion").version) == 1
