"""The models in the box. Each file holds what was trained, and names the frozen backbone that it needs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from mmcos.errors import MmcosError
from mmcos.fetching import fetch_weights, refuse_pointer

if TYPE_CHECKING:
    from torch import Tensor

FOLDER = Path(__file__).with_name('weights')


def builtin_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob('*.safetensors'), key=lambda path: path.stem)}


def model_card(name: str) -> str:
    if name not in builtin_models():
        raise MmcosError(f'{name} is not a built-in model; they are {", ".join(builtin_models())}.')
    return (FOLDER / f'{name}.md').read_text(encoding='utf-8')


def card_opening(name: str) -> str:
    """What a card says before its first section: the model's purpose, scores and terms."""
    return model_card(name).partition('\n## ')[0]


def find_model(source: str | Path) -> Path:
    """A file, or else the built-in model of that name."""
    if not (path := Path(os.path.expanduser(source))).is_file():
        if str(source) not in (known := builtin_models()):
            raise MmcosError(
                f'There is no checkpoint at {source}. The built-in models are {", ".join(known)}.'
            )
        path = known[str(source)]
    refuse_pointer(path)
    return path


def frozen_backbone(backbone: Mapping[str, str], source: object) -> dict[str, 'Tensor']:
    """The published weights that a built-in model was trained on, and no others."""
    from safetensors.torch import load_file

    name = str(backbone.get('name'))
    if not name.replace('_', '').replace('.', '').isalnum():
        raise MmcosError(f'{source} names {name!r} as its backbone, which is no model of timm.')
    path = fetch_weights(f'timm/{name}', sha256=str(backbone.get('sha256')))
    return {f'backbone.vit.{key}': tensor for key, tensor in load_file(path).items()}
