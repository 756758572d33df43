"""The hardware that trains."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from pipeline_core.errors import ParamsError


@contextmanager
def training_device(wanted: str) -> Iterator[torch.device]:
    """The device for this process, which under torchrun also joins the others."""
    device = _pick(wanted)
    if not torch.distributed.is_torchelastic_launched():
        yield device
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    elif device.type == "mps":
        device = torch.device("cpu")  # MPS has no way to share gradients.
    torch.distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        torch.distributed.destroy_process_group()


def require_devices(wanted: str, processes: int) -> None:
    if _pick(wanted).type == "cuda" and processes > (count := torch.cuda.device_count()):
        raise ParamsError(
            f"params.yaml: processes is {processes}, and each needs a GPU of its own, of which "
            f"this machine has {count}. Set processes to {count}, or compute.device to cpu."
        )


def _pick(wanted: str) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    if wanted == "auto":
        return torch.device(next(name for name, is_present in present.items() if is_present))
    if not present[wanted]:
        raise ParamsError(f"params.yaml: compute.device is {wanted}, and there is none. Use auto.")
    return torch.device(wanted)


def on_device(
    values: ArrayLike, device: torch.device, dtype: torch.dtype = torch.float32
) -> torch.Tensor:
    """Cast on the host, since MPS has no float64, and sent without waiting for a busy GPU."""
    on_host = torch.as_tensor(np.ascontiguousarray(values)).to(dtype)
    return on_host.to(device, non_blocking=device.type == "cuda")


def as_column(values: ArrayLike, device: torch.device) -> torch.Tensor:
    """(N,) or (N, C) as (N, C, 1, 1): a number for each picture of a batch."""
    tensor = on_device(values, device)
    return tensor.view(len(tensor), -1, 1, 1)


def mixed_precision(device: torch.device) -> AbstractContextManager[Any]:
    """bfloat16 for training on a GPU that has it. Geometry and last layers must stay outside."""
    helps = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    if helps and torch.is_grad_enabled():
        return torch.autocast(device.type, torch.bfloat16)
    return nullcontext()
