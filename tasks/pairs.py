"""The model that `planemark match` uses."""

from pipeline_core.learn.pairs.training import build_pair_model
from pipeline_core.synthesis.clutter import find_photos
from tasks.stage import Stage
from tasks.training import session_of


def main(stage: Stage) -> None:
    photos = find_photos(stage.project.root / stage.params.pair_photos, "pair_photos")
    # Not attached to the run: it is mostly a public backbone, and DVC keeps it.
    with session_of(stage) as session, stage.output(stage.project.pairs, attach=False) as folder:
        differences = build_pair_model(folder, photos, stage.params.pairs, session)
    stage.log({"onnx_difference": differences})
    stage.attach(stage.project.pairs / "manifest.json")
