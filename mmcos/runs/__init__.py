"""Deciding a run once: its spec, its recipe and its pairs, and writing them into a config. None of it needs torch."""

from mmcos.runs.configuring import configure
from mmcos.runs.data import Divider, RunData, describe_data, pairs_in, sets_of
from mmcos.runs.parts import find_modules_in, import_modules, import_own_parts, is_a, parts_of, typed_parts
from mmcos.runs.recipes import decide_run
from mmcos.runs.spec import DATASET, RunSpec, input_steps

__all__ = [
    'DATASET',
    'Divider',
    'RunData',
    'RunSpec',
    'configure',
    'decide_run',
    'describe_data',
    'find_modules_in',
    'import_modules',
    'import_own_parts',
    'input_steps',
    'is_a',
    'pairs_in',
    'parts_of',
    'sets_of',
    'typed_parts',
]
