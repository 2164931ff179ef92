"""Drawing what a model sees and makes."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS

from mmcos.engine.runner import bare_model
from mmcos.imaging.writing import write_image
from mmcos.probability import foreground_probability, to_bytes

_PANEL_HEIGHT = 192
_CAPTION_HEIGHT = 24


@HOOKS.register_module()
class PictureHook(Hook):
    """With `draw`, writes a strip for each test image: input, restored image, each stage's mask, truth.

    The strips go to the visualiser's `save_dir`, which `--show-dir` sets, as `DATASET/NAME.png`.
    """

    def __init__(self, draw: bool = False, show: bool = False, wait_time: float = 2) -> None:
        self.draw, self.show, self.wait_time = draw, show, wait_time

    def before_test(self, runner: Runner) -> None:
        if self.draw:
            bare_model(runner).test_cfg['stages'] = True

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if not self.draw:
            return
        inputs = data_batch['inputs']
        folder = Path(runner.cfg.visualizer.get('save_dir') or Path(runner.log_dir, 'pictures'))
        for bgr, sample in zip(inputs[0] if isinstance(inputs[0], list | tuple) else inputs, outputs):
            panels = {'input': to_bytes(bgr.flip(0) / 255)}
            if 'restored' in sample:
                panels['restored'] = to_bytes(sample.restored.data)
            if 'stage_masks' in sample:
                panels.update(
                    {f'stage {k}': to_bytes(mask) for k, mask in enumerate(sample.stage_masks.data, 1)}
                )
            else:
                panels['prediction'] = to_bytes(foreground_probability(sample.seg_logits.data))
            panels['truth'] = to_bytes((sample.gt_sem_seg.data[0] == 1).float())
            name = sample.get('name') or Path(sample.img_path).stem
            strip = _strip(panels)
            write_image(folder / sample.get('dataset_name', 'test') / f'{name}.png', strip)
            if self.show:
                runner.visualizer.show(strip, win_name=name, wait_time=self.wait_time)


def _strip(panels: dict[str, np.ndarray]) -> np.ndarray:
    height, width = panels['truth'].shape
    side = max(_PANEL_HEIGHT, len(panels['input']))
    size = (max(round(side * width / height), 1), side)
    columns = []
    for caption, pixels in panels.items():
        pixels = cv2.resize(pixels if pixels.ndim == 3 else np.dstack([pixels] * 3), size)
        column = np.pad(pixels, ((_CAPTION_HEIGHT, 2), (2, 2), (0, 0)), constant_values=255)
        cv2.putText(column, caption, (4, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)
        columns.append(column)
    return np.hstack(columns)
