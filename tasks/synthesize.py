"""The frozen sets, as Parquet shards."""

from itertools import islice

from pipeline_core.store.shards import read_rows
from pipeline_core.synthesis.clutter import find_photos
from pipeline_core.synthesis.sets import Synthesizer
from tasks.stage import Stage


def main(stage: Stage) -> None:
    params, shards = stage.params, stage.project.shards
    photos = find_photos(stage.project.root / params.backgrounds)
    synthesizer = Synthesizer(stage.targets, photos, params.synthesize, params.seed)
    with stage.output(shards, attach=False) as folder:
        rows = synthesizer.write(folder, params.compute)
    stage.log({"rows": rows})
    for name in rows:
        stage.show(name, [row.image for row in islice(read_rows(shards / name), 16)])
