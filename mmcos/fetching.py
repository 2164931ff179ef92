"""Files that live elsewhere: published weights on the Hugging Face hub, and what Git LFS left behind."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from mmcos.errors import MmcosError
from mmcos.files import file_sha256
from mmcos.log import logger

_FOLDER_VARIABLE = 'MMCOS_BACKBONES'
SAM = 'facebook/sam2.1-hiera-tiny'
# A commit never changes, so no upload can break an install or change a recipe. Others follow `main`.
REVISIONS = {
    'timm/vit_base_patch14_dinov2.lvd142m': '4685c99dabffe5affac90bd99dbffd25801ae58d',
    'timm/vit_small_patch14_dinov2.lvd142m': '4610ca143709d58a633b6397a74412c2c3842454',
    'timm/resnet18.a1_in1k': '491b427b45c94c7fb0e78b5474cc919aff584bbf',
    'timm/resnet50.a1_in1k': '767268603ca0cb0bfe326fa87277f19c419566ef',
    SAM: 'de431c4043854a71d8101e17995dfe596bf101a5',
}
_POINTER = b'version https://git-lfs.github.com/spec/'


def fetch_weights(repository: str, file: str = 'model.safetensors', sha256: str | None = None) -> Path:
    """A published file: from the folder in MMCOS_BACKBONES, or else the hub's cache, or else the hub.

    In that folder, a file has its repository's name. With `sha256`, no other content is accepted.
    """
    revision = REVISIONS.get(repository, 'main')
    name = repository.rpartition('/')[2] + Path(file).suffix
    cure = (
        f'Save https://huggingface.co/{repository}/resolve/{revision}/{file} as DIR/{name}, '
        f'and set {_FOLDER_VARIABLE}=DIR.'
    )
    folder = os.environ.get(_FOLDER_VARIABLE)
    if not folder or not (path := Path(folder, name).expanduser()).is_file():
        try:
            path = _from_hub(repository, file, revision)
        except Exception as error:  # The hub's errors have no common base: they vary with its HTTP client.
            lacking = f', and {folder} has no {name}' if folder else ''
            raise MmcosError(
                f'Could not download {repository} ({type(error).__name__}){lacking}. {cure}'
            ) from error
    refuse_pointer(path)
    if sha256 is not None and not _has_sha256(path, sha256):
        raise MmcosError(f'{path} is not the file that the model was trained on: its SHA-256 differs. {cure}')
    return path


def _has_sha256(path: Path, sha256: str) -> bool:
    """Reading a backbone through takes a second, so a file that has passed is read again only once it changes."""
    from huggingface_hub.constants import HF_ASSETS_CACHE

    stat = path.stat()
    passed = Path(HF_ASSETS_CACHE, 'mmcos', f'{sha256}-{stat.st_ino}-{stat.st_mtime_ns}-{stat.st_ctime_ns}')
    if os.path.exists(passed):
        return True
    if matches := file_sha256(path) == sha256:
        with suppress(OSError):  # the cache may be read-only
            passed.parent.mkdir(parents=True, exist_ok=True)
            passed.touch()
    return matches


def refuse_pointer(path: Path) -> None:
    """A clone that was made without Git LFS holds three lines of text in place of each large file."""
    if path.is_file():
        with path.open('rb') as file:
            if file.read(len(_POINTER)) == _POINTER:
                raise MmcosError(
                    f'{path} is a Git LFS pointer, not the file itself. '
                    'Install Git LFS, and run `git lfs pull` in its repository.'
                )


def _from_hub(repository: str, file: str, revision: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, file, revision=revision), str):
        return Path(cached)
    logger.info(f'Downloading {repository} from Hugging Face. This happens once.')
    logging.getLogger('huggingface_hub').setLevel(logging.ERROR)  # it would report each retry
    return Path(hf_hub_download(repository, file, revision=revision))
