"""The one training loop."""

import io
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from pipeline_core.console import progress, say
from pipeline_core.errors import TrainingError
from pipeline_core.files import whole_file
from pipeline_core.geometry.plane import Array
from pipeline_core.learn.common.backbones import Backbone
from pipeline_core.learn.common.muon import Muon
from pipeline_core.memory import keep_freed_memory
from pipeline_core.store.params import Schedule, Tuning

LOG_POINTS = 100
VALIDATIONS = 4
# Of the loss, between one stretch of `patience` steps and the next.
LEAST_GAIN = 0.01

# Draws a batch of the given size and returns weighted loss terms. The float runs from 0 to 1.
Losses = Callable[[np.random.Generator, int, float], Mapping[str, Tensor]]
Log = Callable[[Mapping[str, float], int], None]


@dataclass(frozen=True)
class Session:
    """Where and how a training runs, as opposed to what it learns."""

    device: torch.device
    seed: int
    log: Log = lambda metrics, step: None
    show: Callable[[str, Sequence[Array]], None] = lambda name, pictures: None
    checkpoint: Path | None = None
    checkpoint_seconds: float = math.inf
    backbone_folder: Path | None = None

    def named(self, name: str) -> "Session":
        """For a further training in the same stage, with metrics and a checkpoint of its own."""
        return replace(
            self,
            log=lambda metrics, step: self.log(
                {f"{name}.{k}": v for k, v in metrics.items()}, step
            ),
            checkpoint=self.checkpoint and self.checkpoint.with_suffix(f".{name}"),
        )


class _Step(nn.Module):
    """The losses as a forward pass, which is what DistributedDataParallel needs to see."""

    def __init__(self, network: nn.Module, losses: Losses) -> None:
        super().__init__()
        self.network, self.forward = network, losses


class _Plateau(nn.Module):
    """Early stopping: the mean loss of `patience` steps is hardly below that of those before."""

    sums: Tensor
    reached: Tensor

    def __init__(self, patience: int | None) -> None:
        super().__init__()
        self.patience = patience
        self.register_buffer("sums", torch.zeros(2))
        self.register_buffer("reached", torch.tensor(False))

    def add(self, loss: Tensor, step: int) -> bool:
        self.sums[1] += loss
        if not self.patience or step % self.patience:
            return False
        sums = self.sums.clone()
        if torch.distributed.is_initialized():
            torch.distributed.all_reduce(sums)
        earlier, latest = sums.tolist()
        self.reached.fill_(step > self.patience and earlier - latest < LEAST_GAIN * abs(earlier))
        self.sums.copy_(self.sums.flip(0))[1] = 0
        return bool(self.reached)


def fit(
    network: nn.Module,
    losses: Losses,
    validate: Callable[[], Mapping[str, float]],
    schedule: Schedule,
    session: Session,
) -> None:
    """Train in place. A step's batch depends on the seed and its number alone, so a run that
    resumes from its checkpoint ends as an unbroken one would."""
    keep_freed_memory()
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = True
    network.to(session.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = Muon(network, schedule)
    plateau = _Plateau(schedule.patience).to(session.device)
    first_step = _resume(network, optimizer, plateau, session.checkpoint)

    rank, processes = 0, 1
    if torch.distributed.is_initialized():
        rank, processes = torch.distributed.get_rank(), torch.distributed.get_world_size()
        losses = DistributedDataParallel(_Step(network, losses), find_unused_parameters=True)

    def log_validation(step: int) -> None:
        if rank == 0:
            with torch.no_grad():
                network.eval()
                scores = validate()
            session.log({f"validation.{key}": value for key, value in scores.items()}, step)
        network.train()

    log_validation(first_step)
    saved_at = time.monotonic()
    steps = range(first_step + 1, (first_step if plateau.reached else schedule.steps) + 1)
    for step in progress(steps, "Training") if rank == 0 else steps:
        rate = _learning_rate(schedule, step)
        for group in optimizer.param_groups:
            group["lr"] = rate * group["rate_share"]
        if isinstance(schedule, Tuning):
            backbone = cast(Backbone, network.backbone)
            backbone.train_stem(step <= schedule.stem_share * schedule.steps)
        rng = np.random.default_rng([session.seed, step, rank])
        torch.manual_seed(rng.integers(2**63))
        terms = losses(rng, max(2, schedule.batch_size // processes), step / schedule.steps)
        total = torch.stack(list(terms.values())).sum()
        optimizer.zero_grad()
        total.backward()
        if schedule.optimizer == "muon":
            nn.utils.clip_grad_norm_(network.parameters(), 5.0)
        optimizer.step()

        is_last = plateau.add(total.detach(), step) or step == schedule.steps
        if is_last or _is_due(step, schedule.steps, LOG_POINTS):
            if not total.isfinite():
                raise TrainingError(
                    f"The loss is not finite at step {step}. Lower learning_rate in params.yaml."
                )
            values = {f"loss.{name}": term.item() for name, term in terms.items()}
            session.log({"loss": total.item(), "learning_rate": rate, **values}, step)
        if is_last or _is_due(step, schedule.steps, VALIDATIONS):
            log_validation(step)
        is_overdue = time.monotonic() - saved_at > session.checkpoint_seconds
        if session.checkpoint and rank == 0 and (is_overdue or is_last):
            _save(network, optimizer, plateau, step, session.checkpoint)
            saved_at = time.monotonic()
        if is_last:
            break
    network.eval()


def _is_due(step: int, steps: int, times: int) -> bool:
    return step % max(10, steps // times) == 0


def _learning_rate(schedule: Schedule, step: int) -> float:
    """A linear rise, then a fall to nearly nothing."""
    rise = step / max(1.0, schedule.warmup_share * schedule.steps)
    fall = (schedule.steps + 1 - step) / ((1 - schedule.warmup_share) * schedule.steps + 1)
    falls = {"linear": fall, "cosine": math.sin(min(1.0, fall) * math.pi / 2) ** 2, "none": 1.0}
    return schedule.learning_rate * min(rise, falls[schedule.decay])


def _save(network: nn.Module, optimizer: Muon, plateau: _Plateau, step: int, path: Path) -> None:
    # Through memory, so that a full disk is a plain OSError.
    stream = io.BytesIO()
    state = {"network": network.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
    torch.save(state | {"plateau": plateau.state_dict()}, stream)
    with whole_file(path) as partial:
        partial.write_bytes(stream.getbuffer())


def _resume(network: nn.Module, optimizer: Muon, plateau: _Plateau, checkpoint: Path | None) -> int:
    if checkpoint is None or not checkpoint.exists():
        return 0
    state = torch.load(checkpoint, map_location="cpu", weights_only=True)
    network.load_state_dict(state["network"])
    optimizer.load_state_dict(state["optimizer"])
    plateau.load_state_dict(state["plateau"])
    say(f"Resuming from step {state['step']}.")
    return int(state["step"])
