"""Which networks a CUDA graph can replay: it would freeze, in silence, whatever their Python decides."""

import torch
from torch import Tensor, nn

# Where the parts of the shipped configs are defined. The tests trace each of those configs.
_KNOWN_SOURCES = (
    *('mmcos.nn.', 'mmcos.models.', 'torch.nn.modules.', 'mmengine.model.', 'mmcv.cnn.bricks.'),
    *('timm.layers.', 'timm.models._features', 'timm.models.pvt_v2', 'timm.models.res2net'),
    *('timm.models.resnet', 'timm.models.vision_transformer'),
    *('mmseg.models.backbones.mit', 'mmseg.models.backbones.resnet', 'mmseg.models.backbones.swin'),
    *('mmseg.models.decode_heads.psp_head', 'mmseg.models.decode_heads.segformer_head'),
    *('mmseg.models.decode_heads.uper_head', 'mmseg.models.data_preprocessor'),
    *('mmseg.models.utils.embed', 'mmseg.models.utils.res_layer'),
    *('mmpretrain.models.backbones.convnext', 'mmpretrain.models.utils.norm'),
)
# Layers of those sources that are random, or that wait for other processes, but only in training.
_RANDOM = ('Drop', 'RReLU', 'Fractional')
# For the dropouts whose noise is small, the number of leading axes along which it varies.
_NOISE_AXES = {'DropPath': 1, 'Dropout2d': 2}


def uncapturable(network: nn.Module, training: bool) -> str | None:
    """The name of the first part that is not known to do the same operations on every call."""
    kind = type(network)
    if getattr(network, 'training_only', False) and not training:
        return None
    if not kind.__module__.startswith(_KNOWN_SOURCES) or not getattr(network, 'capturable', True):
        return kind.__name__
    recomputes = any(getattr(network, name, False) for name in ('with_cp', 'grad_checkpointing'))
    if 'forward' in vars(network):  # replaced from outside, as by mmengine's activation_checkpointing
        return kind.__name__
    if training and (recomputes or isinstance(network, nn.SyncBatchNorm) or _draws_inside(network)):
        return kind.__name__
    # A head's own loss is not called in inference, nor where NUN's replaces it.
    skips_loss = not training or getattr(network, 'loss_is_replaced', False)
    parts = (part for name, part in network.named_children() if not (skips_loss and name == 'loss_decode'))
    return next(filter(None, (uncapturable(part, training) for part in parts)), None)


def _draws_inside(module: nn.Module) -> bool:
    name = type(module).__name__
    if isinstance(module, nn.MultiheadAttention):
        return module.dropout > 0
    random = any(word in name for word in _RANDOM) and not isinstance(module, DrawnDropout)
    return random and name not in _NOISE_AXES and _rate(module) > 0


def _rate(module: nn.Module) -> float:
    return getattr(module, 'drop_prob', getattr(module, 'p', 1.0))


class DrawnDropout(nn.Module):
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
    for module in list(network.modules()):
        if hasattr(module, 'replayed'):
            module.replayed = True  # type: ignore[assignment]
        for name, child in list(module.named_children()):
            if (axes := _NOISE_AXES.get(type(child).__name__)) and _rate(child) > 0:
                setattr(module, name, DrawnDropout(_rate(child), axes).train(child.training))
