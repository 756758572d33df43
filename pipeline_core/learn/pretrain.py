"""Pretrain a network of the shipped model. `make pretrain` calls this, and so can a bare GPU host:

python -m pipeline_core.learn.pretrain encoder pretraining pretraining/elsewhere/encoder
"""

import argparse
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import nn

from pipeline_core.console import say
from pipeline_core.files import fingerprint, read_json, write_json
from pipeline_core.learn.common.devices import training_device
from pipeline_core.learn.common.fit import Session
from pipeline_core.learn.common.weights import TENSORS
from pipeline_core.learn.encoder.training import pretrain_encoder
from pipeline_core.learn.fitter.training import pretrain_fitter
from pipeline_core.store.pretraining_params import PretrainingParams, load_pretraining_params
from pipeline_core.synthesis.materials import Materials

NETWORKS: dict[str, Callable[[PretrainingParams, Materials, Session], nn.Module]] = {
    "encoder": pretrain_encoder,
    "fitter": pretrain_fitter,
}
MATERIALS, RECORD = "data/materials", "training.json"


def conditions_of(name: str, params: PretrainingParams, root: Path) -> dict[str, Any]:
    """What shapes the network. One that was trained elsewhere under the same is as good."""
    own = params.model_dump(mode="json", include={"seed", name})
    return own | {"materials": fingerprint(root / MATERIALS)}


def pretrain(name: str, root: Path, session: Session, folder: Path) -> None:
    """Write the weights to `folder`, with a record of their training."""
    params, started = load_pretraining_params(root / "params.yaml"), time.monotonic()
    assert session.checkpoint is not None
    # Beside the checkpoint, so that a training which is resumed keeps its whole record.
    kept = session.checkpoint.with_suffix(".json")
    earlier: dict[str, Any] = read_json(kept) if kept.exists() else {"seconds": 0, "history": []}
    history = earlier["history"]

    def so_far() -> dict[str, Any]:
        seconds = round(earlier["seconds"] + time.monotonic() - started)
        return {"seconds": seconds, "history": history}

    def log(metrics: Mapping[str, float], step: int) -> None:
        history.append((metrics, step))
        write_json(kept, so_far())
        session.log(metrics, step)

    network = NETWORKS[name](params, Materials.read(root / MATERIALS), replace(session, log=log))
    is_cuda = session.device.type == "cuda"
    record = {
        "conditions": conditions_of(name, params, root),
        "device": torch.cuda.get_device_name() if is_cuda else session.device.type,
    } | so_far()
    write_json(folder / RECORD, record)
    save_file({k: v.cpu().contiguous() for k, v in network.state_dict().items()}, folder / TENSORS)


def main() -> None:
    parser = argparse.ArgumentParser(description="Pretrain one network, with no DVC or MLflow.")
    parser.add_argument("name", choices=NETWORKS)
    parser.add_argument("root", type=Path, help="the folder with params.yaml and data/materials")
    parser.add_argument("out", type=Path)
    name, root, out = vars(parser.parse_args()).values()
    params = load_pretraining_params(root / "params.yaml")
    with training_device(params.compute.device) as device:
        session = Session(
            device,
            params.seed,
            lambda metrics, step: say(f"{step}: {metrics}"),
            checkpoint=out / "checkpoint",
            checkpoint_seconds=params.compute.checkpoint_seconds,
        )
        pretrain(name, root, session, out)


if __name__ == "__main__":
    main()
