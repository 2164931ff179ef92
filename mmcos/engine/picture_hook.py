"""Drawing what a model sees and makes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS
from mmseg.structures import SegDataSample
from torch import Tensor

from mmcos.engine.runner import bare_model
from mmcos.evaluation.metrics import inputs_of, map_path
from mmcos.imaging.resizing import resize_photo
from mmcos.imaging.sheets import Tile, draw_sheet
from mmcos.imaging.writing import write_image
from mmcos.inference.prediction import to_bytes
from mmcos.models.samples import foreground_probability

_LEAST_SIDE, _GREATEST_SIDE = 192, 1024


@HOOKS.register_module()
class PictureHook(Hook):
    """With `draw`, writes a strip for each test image: input, restored image, each stage's maps, truth.

    The strips go to the visualiser's `save_dir`, which `--show-dir` sets, as `DATASET/NAME.png`.
    """

    def __init__(self, draw: bool = False, show: bool = False, wait_time: float = 2) -> None:
        self.draw, self.show, self.wait_time = draw, show, wait_time

    def before_run(self, runner: Runner) -> None:
        if self.draw:
            bare_model(runner).test_cfg['stages'] = True

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: dict[str, list], outputs: Sequence[SegDataSample]
    ) -> None:
        if not self.draw:
            return
        folder = Path(runner.cfg.visualizer.get('save_dir') or Path(runner.log_dir, 'pictures'))
        for bgr, sample in zip(inputs_of(data_batch), outputs):
            panels = {'input': bgr.flip(0) / 255}
            if 'restored' in sample:
                panels['restored'] = sample.restored.data
            if 'stage_masks' not in sample:
                panels['prediction'] = foreground_probability(sample.seg_logits.data)[None]
            for key, caption, channels in (
                ('stage_masks', 'stage', 1),
                ('stage_backgrounds', 'background', 3),
            ):
                for k, maps in enumerate(sample.get(key).data.split(channels) if key in sample else (), 1):
                    panels[f'{caption} {k}'] = maps
            panels['truth'] = sample.gt_sem_seg.data == 1
            strip, path = _strip(panels), map_path(folder, sample.metainfo)
            write_image(path, strip)
            if self.show:
                runner.visualizer.show(strip, win_name=path.stem, wait_time=self.wait_time)


def _strip(panels: dict[str, Tensor]) -> np.ndarray:
    """From maps (C,H,W) in [0,1], which all take the proportions of the truth."""
    side = min(max(_LEAST_SIDE, *panels['input'].shape[1:]), _GREATEST_SIDE)
    shape = panels['truth'].shape[1:]
    size = [max(round(side * length / max(shape)), 1) for length in shape]
    pictures = (to_bytes(maps.float().permute(1, 2, 0).cpu().numpy()) for maps in panels.values())
    return draw_sheet([[Tile(resize_photo(picture, size)) for picture in pictures]], side, list(panels))
