"""targets/ to canonical references and masks."""

from pipeline_core.targets.sources import render_folder
from pipeline_core.targets.target import of_kind, save_targets
from tasks.stage import Stage


def main(stage: Stage) -> None:
    targets = render_folder(stage.project.targets, stage.params.render.longest_side)
    with stage.output(stage.project.references) as folder:
        save_targets(targets, folder)
    stage.log({"photos": len(of_kind(targets, "photo")), "shapes": len(of_kind(targets, "shape"))})
    stage.show("references", [target.image for target in targets[:64]])
