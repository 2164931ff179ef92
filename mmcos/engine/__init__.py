"""The runner, its loop and its hooks."""

from mmcos.engine.checkpoint_hook import SafeCheckpointHook
from mmcos.engine.loop import StepTrainLoop
from mmcos.engine.optimising import GroupedOptimWrapperConstructor, WarmupCosineLR
from mmcos.engine.picture_hook import PictureHook
from mmcos.engine.progress_hook import ProgressHook
from mmcos.engine.runner import CosRunner
from mmcos.engine.step_hooks import FastPathHook, StepGuardHook

__all__ = [
    'CosRunner',
    'FastPathHook',
    'GroupedOptimWrapperConstructor',
    'PictureHook',
    'ProgressHook',
    'SafeCheckpointHook',
    'StepGuardHook',
    'StepTrainLoop',
    'WarmupCosineLR',
]
