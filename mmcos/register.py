"""The one `custom_imports` target: importing it puts all of mmcos in mmseg's registries."""

from mmseg.registry import MODELS

from mmcos import models  # noqa: F401
from mmcos.datasets import concealed, degrading, enhancing, geometry, loading, sampler  # noqa: F401
from mmcos.engine import checkpoint_hook, loop, optimising, picture_hook, progress_hook, step_hooks  # noqa: F401
from mmcos.evaluation import metrics  # noqa: F401
from mmcos.nn.nun.priors.daclip import DACLIPPrompt
from mmcos.nn.nun.priors.iqa import PyIQAQuality
from mmcos.nn.nun.prompt import LearnedPrompt
from mmcos.nn.nun.quality import LearnedQuality

for part in (LearnedPrompt, DACLIPPrompt, LearnedQuality, PyIQAQuality):
    MODELS.register_module(module=part)
