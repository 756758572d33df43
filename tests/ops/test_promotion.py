import json
import shutil

import pytest
from support import REPOSITORY, TILTED, save_visit

from pipeline_core.errors import ProjectError
from pipeline_core.files import fingerprint
from tasks.promotion import promote_if_no_worse

pytestmark = pytest.mark.ops


def test_a_damaged_candidate_is_refused_and_the_champion_still_serves(trained):
    (labelled := trained.root / "labelled/visits").mkdir(parents=True)
    save_visit(labelled / "a.jpg")
    truth = {
        "targets": [{"name": "astronaut", "reference": "../../targets/astronaut.jpg"}],
        "photos": [{"file": "a.jpg", "target": "astronaut", "corners": TILTED.tolist()}],
    }
    (labelled / "truth.json").write_text(json.dumps(truth))
    champion = fingerprint(trained.project.champion)
    trained.set("profiles.smoke.homonav.steps", 1)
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


def test_a_champion_that_is_tracked_but_absent_is_not_replaced_unjudged(trained):
    champion = fingerprint(trained.project.champion)
    shutil.rmtree(trained.project.champion)
    assert not promote_if_no_worse(trained.project, trained.params).promote
    assert fingerprint(trained.project.champion) == champion

    shutil.rmtree(trained.project.champion)
    shutil.rmtree(trained.root / ".dvc/cache")
    with pytest.raises(ProjectError, match="dvc pull"):
        promote_if_no_worse(trained.project, trained.params)


def test_a_new_target_starts_from_the_champion_and_a_rollback_holds(trained):
    trained.set("warm_start.steps_share", 0.25)
    trained.add_examples("coffee.jpg")
    printed = trained.planemark("run").stderr
    assert "with 1 new of 3 targets" in printed
    assert "Promoted: none of 2 existing targets is worse" in printed
    history = trained.history
    warm, afresh = (
        history.client.get_metric_history(run.info.run_id, "loss")[-1].step
        for run in history.find(stage="homonav")
    )
    assert warm < 0.3 * afresh
    assert "loss" not in history.find(stage="keypoints_stage1")[0].data.metrics
    assert trained.project.start(trained.params.warm_start.weights).is_dir()
    assert "up to date" in trained.dvc("status").stdout
    assert [line["target"] for line in trained.align(REPOSITORY / "targets/astronaut.jpg")] == [
        "astronaut"
    ]

    trained.planemark("promote", "1")
    assert "set aside by hand" in trained.planemark("run").stderr
    assert int(trained.registry.get("champion").version) == 1
