"""Every workaround that OpenMMLab's last releases need on current Python, torch and setuptools.

`install` imports nothing heavy: each patch waits until its module is imported.
"""

import importlib.abc
import importlib.machinery
import importlib.util
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType

from mmcos.errors import MmcosError
from mmcos.files import CONFIG_FOLDER


class _MissingOps(ModuleType):
    """Stands in for the compiled `mmcv._ext`, which mmseg imports but few of its models call."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name.startswith('__'):
            raise AttributeError(name)

        def missing(*args: object, **kwargs: object) -> None:
            raise RuntimeError(
                f'The operator {name} needs the compiled mmcv 2.1.0, but mmcv-lite is installed.'
            )

        return missing


def _stand_in_for_ops(mmcv: ModuleType) -> None:
    if importlib.machinery.PathFinder.find_spec('mmcv._ext', mmcv.__path__) is None:
        ops = _MissingOps('mmcv._ext')
        # With no loader, mmengine's `mmcv_full_available()` stays false.
        ops.__spec__ = importlib.machinery.ModuleSpec('mmcv._ext', loader=None)
        sys.modules['mmcv._ext'] = ops


def _locate_packages_without_pkg_resources(config: ModuleType) -> None:
    """`_base_ = 'mmseg::...'` looks packages up with `pkg_resources`, which setuptools has dropped."""
    modules = {
        package: module for module, package in sys.modules['mmengine.config.utils'].MODULE2PACKAGE.items()
    }

    def folder_of(package: str) -> str | None:
        spec = importlib.util.find_spec(modules.get(package, package))
        return str(Path(spec.origin).parent) if spec and spec.origin else None

    vars(config).update(
        is_installed=lambda package: folder_of(package) is not None, get_installed_path=folder_of
    )


def _resolve_our_bases(config: ModuleType) -> None:
    """mmengine's table of packages is fixed, so `_base_ = 'mmcos::...'` is resolved here."""
    stock = config.Config._get_cfg_path

    def resolve(path: str, filename: str) -> tuple[str, str | None]:
        if path.startswith('mmcos::'):
            return str(CONFIG_FOLDER / path.removeprefix('mmcos::')), None
        return stock(path, filename)

    config.Config._get_cfg_path = staticmethod(resolve)


def _patch_config(config: ModuleType) -> None:
    _locate_packages_without_pkg_resources(config)
    _resolve_our_bases(config)


def _skip_multimodal_models(dependency: ModuleType) -> None:
    """mmpretrain's multimodal models do not import beside transformers 5, and take its backbones down too."""
    vars(dependency)['WITH_MULTIMODAL'] = False


def _quiet_own_deprecation(_: ModuleType) -> None:
    """Every mmseg head warns about a call that mmseg itself makes."""
    warnings.filterwarnings('ignore', '``build_loss`` would be deprecated')


def _quiet_start_method(_: ModuleType) -> None:
    """Python 3.14's default start method is not `fork`, and mmengine warns whenever it sets another."""
    warnings.filterwarnings('ignore', 'Multi-processing start method')


def _allow_training_state(_: ModuleType) -> None:
    """Let torch's safe loader read the log history that mmengine puts in a checkpoint, and no more."""
    import numpy as np
    import torch
    from mmengine.logging import HistoryBuffer

    def statistic(owner: object, name: str) -> object:
        if owner is not HistoryBuffer or name not in ('min', 'max', 'mean', 'current'):
            raise ValueError(f'A checkpoint may not look up the attribute {name!r}.')
        return getattr(owner, name)

    builders = [np.zeros(0).__reduce__()[0], np.float64(0).__reduce__()[0]]
    allowed: list = [HistoryBuffer, (statistic, 'builtins.getattr'), np.ndarray, np.dtype]
    allowed += [type(np.dtype(kind)) for kind in ('float64', 'float32', 'int64', 'int32', 'uint8', 'bool')]
    # Files from numpy 1 and numpy 2 name the same functions differently.
    allowed += [(f, f'numpy.{core}.multiarray.{f.__name__}') for f in builders for core in ('core', '_core')]  # type: ignore[union-attr]
    torch.serialization.add_safe_globals(allowed)


def _refuse_other_mmcv(_: ModuleType) -> None:
    """mmseg would stop at an assertion of its own."""
    import mmcv

    if not mmcv.__version__.startswith(('2.0.', '2.1.')):
        raise MmcosError(f'mmseg does not run on mmcv {mmcv.__version__}. Run: pip install mmcv-lite==2.1.0')


def _supply_find_loader(_: ModuleType) -> None:
    """mmengine and mmcv call `pkgutil.find_loader`, which Python 3.14 has dropped."""
    import pkgutil

    vars(pkgutil).setdefault(
        'find_loader', lambda name: getattr(importlib.util.find_spec(name), 'loader', None)
    )


_PATCHES: dict[str, Callable[[ModuleType], None]] = {
    'mmcv': _stand_in_for_ops,
    'mmseg.version': _refuse_other_mmcv,
    'mmengine.version': _supply_find_loader,
    'mmengine.config.config': _patch_config,
    'mmengine.runner.checkpoint': _allow_training_state,
    'mmengine.utils.dl_utils.setup_env': _quiet_start_method,
    'mmseg.models.builder': _quiet_own_deprecation,
    'mmpretrain.utils.dependency': _skip_multimodal_models,
}


class _PatchOnImport(importlib.abc.MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name not in _PATCHES:
            return None
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, others), None)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_patch(module: ModuleType) -> None:
                execute(module)
                _PATCHES[name](module)

            spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


def _drop_absent_plotting_backend() -> None:
    """A notebook passes its own backend on to commands in other environments, where matplotlib would fail."""
    backend = os.environ.get('MPLBACKEND', '')
    package = backend.removeprefix('module://').partition('.')[0]
    if backend.startswith('module://') and importlib.util.find_spec(package) is None:
        del os.environ['MPLBACKEND']


def install() -> None:
    _drop_absent_plotting_backend()
    sys.meta_path.insert(0, _PatchOnImport())
    for name, patch in _PATCHES.items():
        if name in sys.modules:
            patch(sys.modules[name])
