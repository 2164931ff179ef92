"""Which networks a CUDA graph can replay: it would freeze, in silence, whatever their Python decides."""

import torch
from timm import layers
from torch import Tensor, nn
from torch.nn.modules import module as every_module

from mmcos.nn.fast import Subsample
from mmcos.nn.interface import FastPart, fast_parts

# Where the parts of the shipped configs are defined. The tests trace each of those configs.
_KNOWN_PACKAGES = {
    *('mmcos.nn', 'mmcos.nn.nun', 'mmcos.nn.drrnet'),
    *('mmcos.models', 'mmcos.models.backbones', 'mmcos.models.segmentors'),
    *('torch.nn.modules', 'mmengine.model', 'mmcv.cnn.bricks', 'timm.layers'),
}
_KNOWN_MODULES = {
    *('timm.models._features', 'timm.models.pvt_v2', 'timm.models.res2net'),
    *('timm.models.resnet', 'timm.models.vision_transformer'),
    *('mmseg.models.backbones.mit', 'mmseg.models.backbones.resnet', 'mmseg.models.backbones.swin'),
    *('mmseg.models.decode_heads.psp_head', 'mmseg.models.decode_heads.segformer_head'),
    *('mmseg.models.decode_heads.uper_head', 'mmseg.models.data_preprocessor'),
    *('mmseg.models.utils.embed', 'mmseg.models.utils.res_layer'),
    *('mmpretrain.models.backbones.convnext', 'mmpretrain.models.utils.norm'),
}
# The layers of those sources that are random in training.
_DROPOUTS = (nn.Dropout, nn.Dropout1d, nn.Dropout3d, nn.AlphaDropout, nn.FeatureAlphaDropout)
_RANDOM = (nn.RReLU, nn.FractionalMaxPool2d, nn.FractionalMaxPool3d)
_RANDOM_IN_TIMM = (layers.DropBlock2d, layers.PatchDropout)
# Those whose noise is small enough to draw beforehand: the name of the rate, and the axes that it varies along.
DRAWN_AHEAD: dict[type[nn.Module], tuple[str, int]] = {
    nn.Dropout2d: ('p', 2),
    layers.DropPath: ('drop_prob', 1),
}


def uncapturable(network: nn.Module, training: bool) -> str | None:
    """Why the network may not do the same operations on every call, or None if it is known to."""
    if has_hooks(network):
        return 'it has hooks, which a CUDA graph would skip'
    idle = {part for module in fast_parts(network) for part in module.idle_parts(training)}
    idle = {inner for part in idle for inner in part.modules()}
    for module in network.modules():
        if module not in idle and not _is_steady(module, training):
            return f'{type(module).__name__} is not known to be safe in a CUDA graph'
    return None


def has_hooks(network: nn.Module) -> bool:
    """torch has no public way to ask."""
    kinds = ('forward_hooks', 'forward_pre_hooks', 'backward_hooks', 'backward_pre_hooks')
    tables = [vars(every_module)[f'_global_{kind}'] for kind in kinds]
    tables += [vars(module)[f'_{kind}'] for module in network.modules() for kind in kinds]
    for parameter in network.parameters():
        tables += [parameter._backward_hooks, parameter._post_accumulate_grad_hooks]
    return any(not isinstance(hook, Subsample) for table in tables if table for hook in table.values())


def _is_steady(module: nn.Module, training: bool) -> bool:
    source, settings = type(module).__module__, vars(module)
    if source not in _KNOWN_MODULES and source.rpartition('.')[0] not in _KNOWN_PACKAGES:
        return False
    # `forward` is replaced from outside by mmengine's activation_checkpointing, for one.
    if 'forward' in settings or (isinstance(module, FastPart) and not module.capturable):
        return False
    recomputes = settings.get('with_cp') or settings.get('grad_checkpointing')  # in mmseg, and in timm
    return not (training and (recomputes or isinstance(module, nn.SyncBatchNorm) or _draws_inside(module)))


def _draws_inside(module: nn.Module) -> bool:
    if isinstance(module, nn.MultiheadAttention):
        return module.dropout > 0
    return module.p > 0 if isinstance(module, _DROPOUTS) else isinstance(module, _RANDOM + _RANDOM_IN_TIMM)


class DrawnDropout(nn.Module, FastPart):
    """Dropout whose noise is drawn before each step, so that a graph reads it as it reads its inputs."""

    def __init__(self, rate: float, axes: int) -> None:
        super().__init__()
        self.keep, self.axes = 1 - rate, axes
        self.noises: dict[tuple[int, ...], Tensor] = {}

    def begin_step(self, progress: float) -> None:
        for noise in self.noises.values():
            self._draw(noise)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        shape = (*values.shape[: self.axes], *(1,) * (values.ndim - self.axes))
        if shape not in self.noises:
            self.noises[shape] = self._draw(torch.empty(shape, device=values.device))
        return values * self.noises[shape].to(values.dtype)

    def _draw(self, noise: Tensor) -> Tensor:
        return noise.bernoulli_(self.keep).div_(self.keep)


def prepare_for_replay(network: nn.Module) -> None:
    """Make every training step of a capturable network do the same operations."""
    for part in fast_parts(network):
        part.replayed = True
    for module in list(network.modules()):
        for name, child in list(module.named_children()):
            for kind, (rate, axes) in DRAWN_AHEAD.items():
                if isinstance(child, kind) and vars(child)[rate] > 0:
                    setattr(module, name, DrawnDropout(vars(child)[rate], axes).train(child.training))
