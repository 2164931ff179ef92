"""Running an exported file with onnxruntime, and neither torch nor OpenMMLab."""

import json
import os
from pathlib import Path

import numpy as np

from mmcos.errors import MmcosError, first_line, require
from mmcos.fetching import refuse_pointer
from mmcos.imaging.resizing import resize_photo
from mmcos.inference.backend import Maps, ModelInfo
from mmcos.parallel import usable_cores

METADATA_KEY = 'mmcos'


class OnnxBackend:
    def __init__(self, path: Path, device: str | None = None) -> None:
        runtime = require('onnxruntime', 'onnx')
        if not path.is_file():
            raise MmcosError(f'There is no model at {path}.')
        refuse_pointer(path)
        providers: list[object] = ['CPUExecutionProvider']
        kind, _, index = (device or 'cpu').partition(':')
        if kind == 'cuda' and 'CUDAExecutionProvider' in runtime.get_available_providers():
            providers.insert(0, ('CUDAExecutionProvider', {'device_id': index or '0'}))
        elif kind != 'cpu':
            raise MmcosError(
                f'This onnxruntime cannot use the device {device!r}; try cpu. For cuda, install onnxruntime-gpu.'
            )
        self.batch_size = 1 if kind == 'cpu' else 16
        options = runtime.SessionOptions()
        options.intra_op_num_threads = int(
            os.environ.get('OMP_NUM_THREADS', '').partition(',')[0] or usable_cores()
        )
        options.add_session_config_entry(
            'session.intra_op.allow_spinning', '0'
        )  # other threads decode and write
        options.log_severity_level = 3
        try:
            self._session = runtime.InferenceSession(path, options, providers)
        except Exception as error:  # onnxruntime's errors share no base class
            raise MmcosError(f'{path} is cut off or is not an ONNX model ({first_line(error)}).') from error
        if kind == 'cuda' and 'CUDAExecutionProvider' not in self._session.get_providers():
            # It lists the provider even where it cannot load it, and then takes the CPU.
            raise MmcosError(
                f'onnxruntime could not start on {device}: it needs the CUDA and cuDNN libraries that it was built '
                'for. Try --device cpu. `mmcos doctor` checks this machine.'
            )
        self._session.disable_fallback()  # to the CPU, after a failed run
        try:
            stored = json.loads(self._session.get_modelmeta().custom_metadata_map[METADATA_KEY])
            self.info = ModelInfo(**{**stored, 'size': tuple(stored['size'])})
        except (KeyError, TypeError, ValueError) as error:
            raise MmcosError(
                f'{path} does not say how it is to be used. Write it again with `mmcos export` of this version.'
            ) from error

    def fit(self, photo: np.ndarray) -> np.ndarray:
        if self.info.own_resizing:
            raise MmcosError(
                "This model resizes photos with mmseg's transforms, so only its checkpoint can read them."
            )
        return resize_photo(photo, self.info.size)

    def run(self, images: np.ndarray, restore: bool, stages: bool) -> Maps:
        logits, *restored = self._session.run(['logits', 'restored'][: 1 + restore], {'image': images})
        return Maps(logits[..., None], *restored)
