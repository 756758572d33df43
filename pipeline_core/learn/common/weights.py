"""A trained network on disk: its tensors, the targets it knows and what it was trained under.

Torch is imported only where tensors are touched, so a stage with nothing to learn passes at once.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline_core.files import read_json, write_json
from pipeline_core.targets.target import Target

if TYPE_CHECKING:
    from torch import Tensor, nn

TENSORS = "network.safetensors"
DESCRIPTION = "network.json"
# The params and data that shaped a network, its targets aside, as plain JSON values.
Conditions = dict[str, Any]


def save_weights(
    folder: Path, network: "nn.Module | None", targets: Sequence[Target], conditions: Conditions
) -> None:
    """With no target to learn there is no network, and only the description is written."""
    identities = [target.identity for target in targets]
    write_json(folder / DESCRIPTION, {"targets": identities, "conditions": conditions})
    if network is not None:
        from safetensors.torch import save

        tensors = {key: value.cpu().contiguous() for key, value in network.state_dict().items()}
        (folder / TENSORS).write_bytes(save(tensors))


def load_tensors(folder: Path) -> "dict[str, Tensor]":
    from safetensors.torch import load_file

    return load_file(folder / TENSORS)


def stored_conditions(folder: Path) -> Conditions:
    return dict(read_json(folder / DESCRIPTION)["conditions"])
