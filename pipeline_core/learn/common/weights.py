"""A trained network on disk: its tensors, the targets it knows and what it was trained under.

Torch is imported only where tensors are touched, so a stage with nothing to learn passes at once.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pipeline_core.files import read_json, write_json
from pipeline_core.geometry.plane import Array
from pipeline_core.store.params import Schedule, WarmStart
from pipeline_core.targets.target import Target

if TYPE_CHECKING:
    from torch import Tensor, nn

TENSORS = "network.safetensors"
DESCRIPTION = "network.json"
AnySchedule = TypeVar("AnySchedule", bound=Schedule)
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


@dataclass(frozen=True)
class Start:
    """An earlier network that knows some of the targets, from which a short training will do."""

    folder: Path
    # For each target of today, its index in the earlier network, or -1.
    earlier_index: Array
    params: WarmStart

    @classmethod
    def usable(
        cls, folder: Path, targets: Sequence[Target], conditions: Conditions, params: WarmStart
    ) -> "Start | None":
        """None if the weights were made under other conditions, or know too few of the targets."""
        described = read_json(folder / DESCRIPTION)
        index_of = {identity: index for index, identity in enumerate(described["targets"])}
        start = cls(folder, np.array([index_of.get(t.identity, -1) for t in targets]), params)
        knows_enough = start.new_count <= max(1, params.new_share * len(targets))
        is_alike = all(described["conditions"].get(key) == conditions[key] for key in conditions)
        return start if is_alike and knows_enough and start.new_count < len(targets) else None

    @property
    def new_count(self) -> int:
        return int((self.earlier_index < 0).sum())

    @property
    def shares(self) -> Array:
        """How often to show each target: the new ones more, the old ones enough to keep them."""
        is_new = self.earlier_index < 0
        new_share = max(self.params.new_share, is_new.mean()) if is_new.any() else 0.0
        return np.where(is_new, new_share / max(1, is_new.sum()), (1 - new_share) / (~is_new).sum())

    def shortened(self, schedule: AnySchedule) -> AnySchedule:
        """With no new target, there is nothing to learn."""
        steps = int(np.ceil(schedule.steps * self.params.steps_share)) if self.new_count else 0
        rate = schedule.learning_rate * self.params.rate_share
        return schedule.model_copy(update={"steps": steps, "learning_rate": rate})

    def load_into(self, network: "nn.Module") -> None:
        """What is named "per_target" has a row or module for each target, which moves with it."""
        tensors, fresh = load_tensors(self.folder), network.state_dict()
        known = np.flatnonzero(self.earlier_index >= 0)
        for key, tensor in fresh.items():
            if module := re.search(r"per_target\.(\d+)", key):
                earlier = self.earlier_index[int(module[1])]
                fresh[key] = tensors.get(key.replace(module[0], f"per_target.{earlier}"), tensor)
            elif "per_target" in key:
                tensor[known] = tensors[key][self.earlier_index[known]]
            else:
                fresh[key] = tensors[key]
        network.load_state_dict(fresh)
