"""Which packaged config suits a folder of data and a machine, so that training needs no config."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import mean
from typing import NamedTuple

from mmcos.folders import TASKS, DataFolder, NoDataError, Pair, all_pairs, object_sizes
from mmcos.log import logger
from mmcos.runs.spec import RunSpec

_FEW = 100  # pairs
_LARGE_GPU = 14 * 2**30  # bytes
# The finest features lie four pixels apart, so what is thinner than two of them is lost.
_THINNEST = 8


class Recipe(NamedTuple):
    needs: set[str]
    name: str
    side: int  # of its input, in pixels


# The first whose needs are all met is taken.
RECIPES = (
    Recipe({'tiles', 'gpu', 'clean images'}, 'nun_dinov2-s_custom-tiled', 224),
    Recipe({'tiles', 'gpu'}, 'baseline_dinov2-s_custom-tiled', 224),
    Recipe({'tiles', 'clean images'}, 'nun_dinov2-s_custom-tiled-quick', 224),
    Recipe({'tiles'}, 'baseline_dinov2-s_custom-tiled-quick', 224),
    Recipe({'large gpu', 'clean images', 'polyps'}, 'nun_dinov2-b_polyp', 352),
    Recipe({'large gpu', 'clean images'}, 'nun_dinov2-b_custom', 384),
    Recipe({'large gpu', 'polyps'}, 'drrnet_dinov2-b_polyp', 352),
    Recipe({'large gpu'}, 'drrnet_dinov2-b_custom', 512),
    Recipe({'gpu', 'clean images', 'polyps'}, 'nun_dinov2-s_polyp', 352),
    Recipe({'gpu', 'clean images'}, 'nun_dinov2-s_custom', 352),
    Recipe({'gpu', 'polyps'}, 'drrnet_dinov2-s_polyp', 352),
    Recipe({'gpu'}, 'drrnet_dinov2-s_custom', 352),
    Recipe({'clean images', 'polyps'}, 'nun_dinov2-s_polyp-quick', 224),
    Recipe({'clean images'}, 'nun_dinov2-s_custom-quick', 224),
    Recipe({'polyps'}, 'drrnet_dinov2-s_polyp-quick', 224),
    Recipe({'few pairs'}, 'drrnet_dinov2-b_custom-few', 224),
    Recipe(set(), 'baseline_dinov2-s_custom-quick', 256),
)


def decide_run(
    folder: DataFolder, asked: RunSpec, gpu_bytes: int, start: RunSpec | None = None, taught: bool = False
) -> tuple[str, RunSpec]:
    """A recipe's name, and what to write into it. `start` is the spec of a model that is to be tuned.

    `taught` says that a teacher labels more photos.
    """
    pairs = all_pairs(folder.sets('train'))
    facts = {
        'gpu': gpu_bytes > 0,
        'large gpu': gpu_bytes >= _LARGE_GPU,
        'clean images': any(pair.clean for pair in pairs),
        'polyps': _holds_polyps(folder),
        'few pairs': len(pairs) <= _FEW and not taught,
        'tiles': bool(asked.tile),
    }
    recipe, spec = _first_met(facts), RunSpec(data_root=str(folder.root), task=folder.task)
    if start is not None:
        spec = replace(spec, size=start.size, tile=start.tile or None)
    elif asked.tile is None and _resizing_loses_objects(pairs, mean(asked.size or [recipe.side])):
        logger.info(
            'Resizing would lose the thinnest objects, so the model works in tiles (--no-tile resizes).'
        )
        recipe = _first_met({**facts, 'tiles': True})
    return recipe.name, spec.with_changes(asked)


def _first_met(facts: dict[str, bool]) -> Recipe:
    return next(recipe for recipe in RECIPES if all(facts[need] for need in recipe.needs))


def _holds_polyps(folder: DataFolder) -> bool:
    try:
        return not set(folder.pairings('test')).isdisjoint(TASKS['polyp'].test)
    except NoDataError:
        return False


def _resizing_loses_objects(pairs: Sequence[Pair], side: float) -> bool:
    """Whether it would shrink the objects of a quarter of the images to less than `_THINNEST` pixels."""
    scaled = [(side / max(height, width), thickness) for height, width, thickness in object_sizes(pairs)]
    lost = sum(scale < 1 and scale * thickness < _THINNEST for scale, thickness in scaled)
    return 4 * lost >= len(scaled) > 0
