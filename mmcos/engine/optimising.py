"""The optimiser's groups, and a schedule that fits a run of any length."""

import math

from mmengine.optim import DefaultOptimWrapperConstructor
from mmengine.optim.scheduler import _ParamScheduler
from mmengine.optim.scheduler.lr_scheduler import LRSchedulerMixin
from mmseg.registry import OPTIM_WRAPPER_CONSTRUCTORS, PARAM_SCHEDULERS
from torch import nn

from mmcos.models import VitPyramid

_FUSABLE = ('Adam', 'AdamW', 'SGD')


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class GroupedOptimWrapperConstructor(DefaultOptimWrapperConstructor):
    """A fused optimiser with one group for each distinct rate. mmengine's makes a group of each parameter.

    `paramwise_cfg` also takes `decay_kernels_only`, and `layer_decay`: the factor by which the rate of a
    `VitPyramid` shrinks with each block towards its input.
    """

    optimizer_cfg: dict[str, object]

    def __call__(self, model: nn.Module) -> object:
        can_fuse = (
            next(model.parameters()).device.type in ('cpu', 'cuda') and 'foreach' not in self.optimizer_cfg
        )
        if can_fuse and self.optimizer_cfg['type'] in _FUSABLE:
            self.optimizer_cfg = {'fused': True, **self.optimizer_cfg}
        return super().__call__(model)

    def add_params(
        self, params: list[dict], module: nn.Module, prefix: str = '', is_dcn_module: object = None
    ) -> None:
        super().add_params(params, module, prefix, is_dcn_module)
        if prefix:  # mmengine calls this for every submodule too
            return
        backbone, depths = getattr(module, 'backbone', None), {}
        if isinstance(backbone, VitPyramid):
            depths = {
                parameter: backbone.layers_above(name) for name, parameter in backbone.named_parameters()
            }
        groups: dict[str, dict] = {}
        for group in params:
            (parameter,) = group['params']
            settings = {
                key: value for key, value in group.items() if key not in ('params', 'lr_mult', 'decay_mult')
            }
            decay = self.paramwise_cfg.get('layer_decay', 1) ** depths.get(parameter, 0)
            settings['lr'] = settings.get('lr', self.base_lr) * decay
            if self.base_lr and not settings['lr']:  # it would not move, so it needs no gradient
                parameter.requires_grad_(False)
            if self.base_wd is not None:
                spared = self.paramwise_cfg.get('decay_kernels_only') and parameter.ndim not in (2, 4)
                settings['weight_decay'] = 0.0 if spared else settings.get('weight_decay', self.base_wd)
            groups.setdefault(repr(sorted(settings.items())), {**settings, 'params': []})['params'].append(
                parameter
            )
        params[:] = groups.values()


class _WarmupCosine(_ParamScheduler):
    def __init__(self, optimizer: object, param_name: str, warm_up: float = 0.05, **kwargs: object) -> None:
        self.warm_up = warm_up
        super().__init__(optimizer, param_name, **kwargs)

    def _get_value(self) -> list[float]:
        length = self.end - self.begin
        rise = min((self.last_step + 1) / max(self.warm_up * length, 1), 1)
        return [
            base * rise * (1 + math.cos(math.pi * self.last_step / length)) / 2 for base in self.base_values
        ]


@PARAM_SCHEDULERS.register_module()
class WarmupCosineLR(LRSchedulerMixin, _WarmupCosine):
    """The rate rises over the share `warm_up` of the run, and falls along a cosine to its end."""
