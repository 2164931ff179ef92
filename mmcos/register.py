"""The one `custom_imports` target: importing it puts all of mmcos in mmseg's registries."""

from mmengine.config import Config, ConfigDict
from mmengine.registry import init_default_scope
from mmengine.runner import Runner
from mmseg.registry import MODELS, RUNNERS

from mmcos import datasets, engine, evaluation, models  # noqa: F401
from mmcos.nn.nun.derun import LearnedPrompt
from mmcos.nn.nun.priors.daclip import DACLIPPrompt
from mmcos.nn.nun.priors.iqa import PyIQAQuality
from mmcos.nn.nun.quality import LearnedQuality
from mmcos.runs import import_own_parts

for part in (LearnedPrompt, DACLIPPrompt, LearnedQuality, PyIQAQuality):
    MODELS.register_module(module=part)


def register(cfg: Config) -> None:
    """Add the parts that a config imports, and choose its scope."""
    import_own_parts(cfg)
    init_default_scope(cfg.get('default_scope', 'mmseg'))


def build_runner(cfg: Config, train: ConfigDict | None = None, val: ConfigDict | None = None) -> Runner:
    """A runner with our hooks, also for a config that inherits mmseg's. Loaders given here stay out of its config."""
    hooks = cfg.setdefault('default_hooks', {})
    stock = hooks.get('checkpoint') or {}
    if stock.get('type', 'CheckpointHook') == 'CheckpointHook':
        hooks['checkpoint'] = {**stock, 'type': 'SafeCheckpointHook'}
    for name, kind in (('step', 'StepGuardHook'), ('fast', 'FastPathHook'), ('progress', 'ProgressHook')):
        hooks[name] = hooks.get(name) or dict(type=kind)
    runner = RUNNERS.get(cfg.get('runner_type', 'CosRunner')).from_cfg(cfg)
    if train is not None:
        runner._train_dataloader, runner._val_dataloader = train, val
    return runner
