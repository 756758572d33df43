"""The frozen half of the Siamese network."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from pipeline_core.learn.common.backbones import Backbone, create_pretrained
from pipeline_core.store.params import Pairs

# Each gives its output and its attention's values. The values mind the background less.
TRANSFORMER_BLOCKS = 2


class _Transformer(nn.Module):
    def __init__(self, name: str, side: int, folder: Path | None) -> None:
        super().__init__()
        self.trunk = create_pretrained(name, folder, img_size=side)

    def forward(self, images: Tensor) -> list[Tensor]:
        mean, std = (images.new_tensor(self.trunk.pretrained_cfg[key]) for key in ("mean", "std"))
        trunk, normalised = self.trunk, (images - mean[:, None, None]) / std[:, None, None]
        tokens, kept = trunk.norm_pre(trunk._pos_embed(trunk.patch_embed(normalised))), []
        tokens = trunk.blocks[:-TRANSFORMER_BLOCKS](tokens)
        for block in trunk.blocks[-TRANSFORMER_BLOCKS:]:
            values = block.attn.qkv(block.norm1(tokens))[..., 2 * trunk.embed_dim :]
            tokens = block(tokens)
            kept += [values, trunk.norm(tokens)]
        return [
            patches[:, trunk.num_prefix_tokens :]
            .transpose(1, 2)
            .reshape(len(images), trunk.embed_dim, *trunk.patch_embed.grid_size)
            for patches in kept
        ]


class Descriptors(nn.Module):
    def __init__(self, params: Pairs, folder: Path | None) -> None:
        super().__init__()
        self.backbone: nn.Module
        if params.backbone.startswith("vit_"):
            self.backbone = _Transformer(params.backbone, params.input_side, folder)
        else:
            self.backbone = Backbone(params.backbone, strides=[16])
            self.backbone.load_pretrained(folder)
        self.requires_grad_(False).eval()

    def grids(self, images: Tensor) -> Tensor:
        """(B, 3, S, S) from 0 to 1, to unit descriptors, (B, C, G, G)."""
        maps = [functional.normalize(features) for features in self.backbone(images)]
        return functional.normalize(torch.cat(maps, dim=1))

    def forward(self, image: Tensor) -> Tensor:
        """uint8 (S, S, 3) to (G, G, C)."""
        return self.grids(image.permute(2, 0, 1)[None].float() / 255)[0].permute(1, 2, 0)
