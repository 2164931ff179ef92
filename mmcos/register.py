"""The one `custom_imports` target: importing it puts all of mmcos in mmseg's registries."""

from mmseg.registry import MODELS

from mmcos.datasets import augmentation, concealed, degrading, loading, sampler  # noqa: F401
from mmcos.engine import checkpoint_hook, fast_hook, loop, picture_hook, runner, step_hook  # noqa: F401
from mmcos.evaluation import metrics  # noqa: F401
from mmcos.models import backbones, data_preprocessor, losses, tta  # noqa: F401
from mmcos.models.decode_heads import drrnet_head, nun_head  # noqa: F401
from mmcos.models.segmentors import drrnet, nun  # noqa: F401
from mmcos.nn.nun.priors.daclip import DACLIPPrompt
from mmcos.nn.nun.priors.iqa import PyIQAQuality
from mmcos.nn.nun.prompt import LearnedPrompt
from mmcos.nn.nun.quality import LearnedQuality

for part in (LearnedPrompt, DACLIPPrompt, LearnedQuality, PyIQAQuality):
    MODELS.register_module(module=part)
