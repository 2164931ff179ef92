"""Learning from a loader which weights it found. timm and mmengine both load leniently, and only log it."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from torch import Tensor, nn
from torch.nn.modules.module import register_module_module_registration_hook


class Loaded:
    def __init__(self) -> None:
        self._found: set[Tensor] = set()

    def note(self, module: nn.Module, weights: Mapping[str, Tensor], prefix: str, *_: object) -> None:
        for name, parameter in module.named_parameters(recurse=False):
            if prefix + name in weights and weights[prefix + name].shape == parameter.shape:
                self._found.add(parameter)

    def refuse_missing(self, network: nn.Module) -> None:
        """Raise a ValueError if a kernel kept its random start. A backbone may add norms of its own."""
        missing = [name for name, p in network.named_parameters() if p.ndim > 1 and p not in self._found]
        if missing:
            raise ValueError(f'it lacks {len(missing)} kernels, such as {missing[0]}')


@contextmanager
def watch_loading(*networks: nn.Module) -> Iterator[Loaded]:
    """Follow what is loaded into these networks, and into any that are built inside the block."""
    loaded = Loaded()
    with ExitStack() as hooks:

        def watch(*parts: object) -> None:
            for module in parts:
                if isinstance(module, nn.Module):
                    hooks.enter_context(module.register_load_state_dict_pre_hook(loaded.note))

        watch(*(module for network in networks for module in network.modules()))
        hooks.enter_context(register_module_module_registration_hook(watch))
        yield loaded
