"""Pretrained timm backbones, and the light neck that joins their strides."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import constants as hub
from timm.models.vgg import VGG
from torch import Tensor, nn
from torch.nn import functional

from pipeline_core.errors import ParamsError, TrainingError

# The stem is the layers down to this stride.
STEM_STRIDE = 4
DAY_SECONDS = 86_400


class Backbone(nn.Module):
    """Pixels from 0 to 1, (B, 3, H, W), to one feature map for each of `strides`.

    Its weights are random until `load_pretrained` or a checkpoint fills them.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, strides: Sequence[int]) -> None:
        super().__init__()
        self.name = name
        self.trunk = trunk = _create(name)
        stages = {s["reduction"]: i for i, s in enumerate(getattr(trunk, "feature_info", []))}
        if not hasattr(trunk, "forward_intermediates") or not {STEM_STRIDE, *strides} <= set(
            stages
        ):
            raise ParamsError(
                f"params.yaml: the backbone {name} has no features at strides {list(strides)}. "
                "Choose a convolutional one, such as resnet18.tv_in1k."
            )
        self.stages = [stages[stride] for stride in strides]
        self.channels = [int(trunk.feature_info[i]["num_chs"]) for i in self.stages]
        self._stem = _layers_up_to(trunk, trunk.feature_info[stages[STEM_STRIDE]]["module"])
        trunk.prune_intermediate_layers(self.stages, prune_norm=True)
        for key in ("mean", "std"):
            self.register_buffer(key, torch.tensor(trunk.pretrained_cfg[key]).view(3, 1, 1))

    def load_pretrained(self, folder: Path | None) -> None:
        pretrained = create_pretrained(self.name, folder).state_dict()
        self.trunk.load_state_dict({key: pretrained[key] for key in self.trunk.state_dict()})

    def train_stem(self, is_trained: bool) -> None:
        """Its maps are the largest, so a step without its gradients takes a third less time."""
        for layer in self._stem:
            layer.requires_grad_(is_trained).train(is_trained)

    def forward(self, images: Tensor) -> list[Tensor]:
        # In this order, since arithmetic on three channels is slow when they come last.
        normalised = torch.addcmul(-self.mean / self.std, images, 1 / self.std)
        normalised = normalised.contiguous(memory_format=torch.channels_last)
        return list(
            self.trunk.forward_intermediates(
                normalised, indices=self.stages, stop_early=True, intermediates_only=True
            )
        )


def _layers_up_to(trunk: nn.Module, last: str) -> list[nn.Module]:
    modules = list(trunk.modules())
    end = modules.index(list(trunk.get_submodule(last).modules())[-1])
    return [layer for layer in modules[: end + 1] if list(layer.parameters(recurse=False))]


class _PooledVgg(nn.Module):
    """timm's VGG has no intermediates. Here they are its poolings: pool4 is at stride 16."""

    def __init__(self, vgg: Any) -> None:
        super().__init__()
        self.features, self.pretrained_cfg = vgg.features, vgg.pretrained_cfg
        self.pools = [i for i, layer in enumerate(vgg.features) if isinstance(layer, nn.MaxPool2d)]
        self.feature_info = [
            stage | {"reduction": 2 * stage["reduction"]} for stage in vgg.feature_info[:-1]
        ]

    def prune_intermediate_layers(self, indices: Sequence[int], **_: Any) -> None:
        self.features = self.features[: self.pools[max(indices)] + 1]

    def forward_intermediates(self, x: Tensor, indices: Sequence[int], **_: Any) -> list[Tensor]:
        pooled = []
        for position, layer in enumerate(self.features):
            x = layer(x)
            pooled += [x] * (position in self.pools)
        return [pooled[index] for index in indices]


def _create(name: str) -> Any:
    try:
        trunk = timm.create_model(name)
    except RuntimeError as error:
        raise ParamsError(
            f"params.yaml: timm knows no backbone {name!r}. Give a name such as resnet18.tv_in1k."
        ) from error
    return _PooledVgg(trunk) if isinstance(trunk, VGG) else trunk


def create_pretrained(name: str, folder: Path | None, **options: Any) -> Any:
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    # A timeout that is meant as "never" overflows in the hub's HTTP client.
    hub.HF_HUB_ETAG_TIMEOUT = min(hub.HF_HUB_ETAG_TIMEOUT, DAY_SECONDS)
    file = folder / f"{name}.safetensors" if folder else None
    try:
        overlay = {"file": str(file)} if file else None
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **options)
    except Exception as error:  # The hub's client and safetensors each raise their own kinds.
        raise TrainingError(
            f"The weights of {name} could not be loaded from {file or 'huggingface.co'} "
            f"({type(error).__name__}). Save model.safetensors from huggingface.co/timm/{name} as "
            f"{name}.safetensors in a folder, and name it as backbone_folder in params.yaml."
        ) from error


def separable(width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False),
        nn.Conv2d(width, width, 1, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(inplace=True),
    )


class Neck(nn.Module):
    """Sums feature maps from the coarsest down, and returns the finest, `width` deep."""

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(
            nn.Sequential(nn.Conv2d(count, width, 1, bias=False), nn.BatchNorm2d(width))
            for count in channels
        )
        self.blends = nn.ModuleList(separable(width) for _ in channels[1:])

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        joined: Tensor = self.laterals[-1](features[-1])
        for level in reversed(range(len(self.blends))):
            coarse = functional.interpolate(joined, scale_factor=2.0)
            joined = self.blends[level](
                functional.relu(coarse + self.laterals[level](features[level]))
            )
        return joined
