"""Pretrained networks to the model that ships: ONNX, its calibration, and weights to tune from."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.torch import save_file

from pipeline_core.evaluate.examples import Example, scene_examples
from pipeline_core.evaluate.odds import FIRST_ODDS, with_fitted_odds
from pipeline_core.files import read_json
from pipeline_core.geometry.plane import Array
from pipeline_core.learn.common.weights import TENSORS, load_tensors
from pipeline_core.learn.encoder.exporting import MOST_SCENES, export_encoder
from pipeline_core.learn.encoder.network import Encoder
from pipeline_core.learn.fitter.judging import with_shapes
from pipeline_core.learn.pretrain import NETWORKS, RECORD
from pipeline_core.media.images import encode
from pipeline_core.store.model import ENCODER, Calibration, Model, write_model
from pipeline_core.store.params import Synthesize
from pipeline_core.store.pretraining_params import PretrainingParams
from pipeline_core.store.verdict import read_verdict
from pipeline_core.synthesis.drawings import drawing
from pipeline_core.synthesis.materials import Materials
from pipeline_core.synthesis.pictures import picture
from pipeline_core.synthesis.scenes import scene
from pipeline_core.targets.render import Source, render_target
from pipeline_core.targets.target import Kind, Target

DRAW: Mapping[Kind, Callable[[np.random.Generator, Materials], Array]] = {
    "photo": lambda rng, materials: picture(rng, materials, 448),
    "shape": lambda rng, materials: np.pad(drawing(rng, materials), 8),
}


def ship(
    models: Path, materials: Materials, params: PretrainingParams, scenes: Synthesize, folder: Path
) -> None:
    """`models` has a folder for each pretrained network."""
    network = Encoder()
    # In half precision, which halves the file. The ONNX is made from the same numbers.
    tensors = load_tensors(models / ENCODER)
    tensors = {key: t.half() if t.is_floating_point() else t for key, t in tensors.items()}
    network.load_state_dict(tensors)
    (folder / ENCODER).mkdir(parents=True)
    save_file(tensors, folder / ENCODER / TENSORS)

    records = {name: read_json(models / name / RECORD) for name in NETWORKS}
    made_from = {
        name: {key: record[key] for key in ("conditions", "device", "seconds")}
        for name, record in records.items()
    }
    calibration = network.calibrating(Calibration(0, 0, FIRST_ODDS))
    sets = [_made_up_set(kind, materials, params, scenes) for kind in DRAW]
    seen = [example.read() for _, examples in sets for example in examples[: MOST_SCENES // 2]]
    model = Model(
        {ENCODER: export_encoder(network, seen)[0]},
        calibration,
        verdict=read_verdict(models / "verdict"),
    )
    model = with_shapes(model, models / "judge")
    write_model(replace(with_fitted_odds(model, sets), made_from=made_from), folder)


def _made_up_set(
    kind: Kind, materials: Materials, params: PretrainingParams, scenes: Synthesize
) -> tuple[list[Target], list[Example]]:
    """From a stream of random numbers that no training draws on."""
    rng, targets = np.random.default_rng([params.seed, len(kind), ord(kind[0])]), []
    with tempfile.TemporaryDirectory() as temporary:
        for index in range(params.calibration.targets):
            (path := Path(temporary, f"{index}.png")).write_bytes(
                encode(DRAW[kind](rng, materials))
            )
            targets.append(render_target(Source(path, path.stem, kind)))
    shown = [targets[index % len(targets)] for index in range(params.calibration.scenes)]
    rows = [scene(rng, target, materials.photos, scenes) for target in shown]
    return targets, list(scene_examples(rows, targets))
