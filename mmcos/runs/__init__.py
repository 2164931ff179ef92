"""Deciding a run once: its spec, its recipe, and writing them into a config. None of it needs torch."""

from mmcos.runs.configuring import change_steps, configure, drop_steps
from mmcos.runs.parts import find_modules_in, import_modules, import_own_parts, is_a, parts_of, typed_parts
from mmcos.runs.spec import DATASET, RunSpec, input_steps

__all__ = [
    'DATASET',
    'RunSpec',
    'change_steps',
    'configure',
    'drop_steps',
    'find_modules_in',
    'import_modules',
    'import_own_parts',
    'input_steps',
    'is_a',
    'parts_of',
    'typed_parts',
]
