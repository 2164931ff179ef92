"""The models in the box. Each file holds what was trained, and names the frozen backbone that it needs."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from mmcos.errors import MmcosError
from mmcos.files import file_sha256
from mmcos.log import logger

if TYPE_CHECKING:
    from torch import Tensor

FOLDER = Path(__file__).with_name('weights')
BACKBONES_VARIABLE = 'MMCOS_BACKBONES'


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
    if (path := Path(os.path.expanduser(source))).is_file():
        return path
    if str(source) not in (known := builtin_models()):
        raise MmcosError(f'There is no checkpoint at {source}. The built-in models are {", ".join(known)}.')
    return known[str(source)]


def frozen_backbone(backbone: Mapping[str, str], source: object) -> dict[str, 'Tensor']:
    """The published weights that a built-in model was trained on, and no others."""
    from safetensors.torch import load_file

    name = str(backbone.get('name'))
    if not name.replace('_', '').replace('.', '').isalnum():
        raise MmcosError(f'{source} names {name!r} as its backbone, which is no model of timm.')
    path = _backbone_file(name)
    if file_sha256(path) != backbone.get('sha256'):
        raise MmcosError(
            f'{path} is not the backbone that {source} was trained on, as its SHA-256 differs. {_supply(name)}'
        )
    return {f'backbone.vit.{key}': tensor for key, tensor in load_file(path).items()}


def _backbone_file(name: str) -> Path:
    if folder := os.environ.get(BACKBONES_VARIABLE):
        if not (path := Path(folder, f'{name}.safetensors').expanduser()).is_file():
            raise MmcosError(f'{path} is missing. {_supply(name)}')
        return path
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(f'timm/{name}', 'model.safetensors'), str):
        return Path(cached)
    logger.info(f'Downloading the backbone {name} from Hugging Face. This happens once.')
    logging.getLogger('huggingface_hub').setLevel(logging.ERROR)  # it would report each retry
    try:
        return Path(hf_hub_download(f'timm/{name}', 'model.safetensors'))
    except Exception as error:
        raise MmcosError(
            f'Could not download the backbone ({type(error).__name__}). {_supply(name)}'
        ) from error


def _supply(name: str) -> str:
    return (
        f'Save https://huggingface.co/timm/{name}/resolve/main/model.safetensors as DIR/{name}.safetensors, '
        f'and set {BACKBONES_VARIABLE}=DIR.'
    )
