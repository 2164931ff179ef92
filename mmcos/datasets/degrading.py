"""The degradations as a transform."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmseg.registry import TRANSFORMS

from mmcos.datasets.loading import Sample, separate_clean
from mmcos.errors import MmcosError
from mmcos.imaging.degradations import LEVELS, PRESETS, degrade, rng_for


@TRANSFORMS.register_module()
class Degrade(BaseTransform):
    """Degrades `img`, and keeps what it was as `clean`. Put it after all other augmentation.

    It leaves alone a photo that comes from no dataset, and a sample with a real clean counterpart.

    Args:
        preset: a name in `PRESETS`, several to draw from, or None for no degradation. A sample that
            draws 'none' stays clean.
        level: 'light', 'medium' or 'heavy', or several to draw from.
        seed: None draws at random. With a number, an image's degradation follows from its name.
        clean_share: the share of images to leave clean in training, so that a model learns to leave those alone.
    """

    def __init__(
        self,
        preset: str | Sequence[str] | None = None,
        level: str | Sequence[str] = 'medium',
        seed: int | None = None,
        clean_share: float = 0.0,
    ) -> None:
        self.presets = _choices('degradation', preset or (), (*PRESETS, 'none'))
        self.levels = _choices('level', level, LEVELS)
        self.seed, self.clean_share = seed, clean_share

    def transform(self, results: Sample) -> Sample:
        if 'seg_map_path' not in results or separate_clean(results):
            return results
        results['clean'] = results['img']
        if self.presets and not (self.clean_share and np.random.rand() < self.clean_share):
            if self.seed is None:
                rng = np.random.default_rng(np.random.randint(2**31))
            else:
                rng = rng_for(Path(results['img_path']).stem, self.seed)
            # A single choice draws nothing, so the image is the one that `mmcos degrade` makes.
            preset, level = (
                c[rng.integers(len(c))] if len(c) > 1 else c[0] for c in (self.presets, self.levels)
            )
            if preset != 'none':
                degraded = degrade(cv2.cvtColor(results['img'], cv2.COLOR_BGR2RGB), preset, level, rng)
                results['img'] = cv2.cvtColor(degraded, cv2.COLOR_RGB2BGR)
                if not np.diff(degraded).any():  # nothing tells a grey frame's colours, so none are asked for
                    grey = cv2.cvtColor(results['clean'], cv2.COLOR_BGR2GRAY)
                    results['clean'] = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
        return results


def _choices(kind: str, chosen: str | Sequence[str], known: Sequence[str]) -> list[str]:
    names = [chosen] if isinstance(chosen, str) else list(chosen)
    if unknown := set(names) - set(known):
        raise MmcosError(f'Unknown {kind} {unknown.pop()!r}; choose from {", ".join(known)}.')
    return names
