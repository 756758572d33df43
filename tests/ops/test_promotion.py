import json
import re
import shutil

import pytest
from support import REPOSITORY, TILTED, corner_error, save_visit

from pipeline_core.errors import ProjectError
from pipeline_core.evaluate.methods import FirstTry
from pipeline_core.files import fingerprint
from tasks.promotion import promote_if_no_worse

pytestmark = pytest.mark.ops
RUINOUS_RATE_SHARE = 50


@pytest.fixture(scope="module")
def ruined(trained_original, tmp_path_factory):
    """After a run that made a useless version 2."""
    project = trained_original.copied_to(tmp_path_factory.mktemp("ruined") / "project")
    (labelled := project.root / "labelled/visits").mkdir(parents=True)
    save_visit(labelled / "a.jpg")
    truth = {
        "targets": [{"name": "astronaut", "reference": "../../targets/astronaut.jpg"}],
        "photos": [{"file": "a.jpg", "target": "astronaut", "corners": TILTED.tolist()}],
    }
    (labelled / "truth.json").write_text(json.dumps(truth))
    project.set("homonav.encoder.rate_share", RUINOUS_RATE_SHARE)
    project.last_run = project.planemark("run")
    return project


def test_a_damaged_candidate_is_refused_and_the_champion_still_serves(
    trained_original, ruined, tmp_path
):
    trained, printed = ruined.copied_to(tmp_path / "project"), ruined.last_run.stderr
    champion, labelled = fingerprint(trained_original.project.champion), trained.project.labelled
    assert "Not promoted: beside version 1" in printed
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
    assert re.search("count as misses for promotion: [3-5], and [01] for the shipped model", page)
    assert '<dd id="standing">Set aside by hand for version 1.</dd>' in page


def test_with_no_champion_a_useless_model_is_refused_and_photos_still_align(ruined, tmp_path):
    project = ruined.copied_to(tmp_path / "project")
    project.dvc("remove", "--outs", "models/champion.dvc")
    assert "Not promoted: beside the shipped model" in project.planemark("run").stderr
    assert not project.project.champion.exists()
    (found,) = project.align(visit := save_visit(tmp_path / "visit.png"))
    assert found["verdict"] == "aligned"
    assert corner_error(found["corners"], TILTED) < 1
    assert FirstTry.load(project.project.bundle).align(visit) == []
    assert "version 2 stays refused" in project.planemark("run").stderr


def test_a_champion_that_is_tracked_but_absent_is_not_replaced_unjudged(trained):
    champion = fingerprint(trained.project.champion)
    shutil.rmtree(trained.project.champion)
    assert not promote_if_no_worse(trained.project, trained.params).promote
    assert fingerprint(trained.project.champion) == champion

    shutil.rmtree(trained.project.champion)
    shutil.rmtree(trained.root / ".dvc/cache")
    with pytest.raises(ProjectError, match="dvc pull"):
        promote_if_no_worse(trained.project, trained.params)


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
