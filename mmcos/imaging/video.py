"""Reading and writing video, frame by frame."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import cv2
import numpy as np

from mmcos.errors import MmcosError
from mmcos.files import atomic_path


class Video:
    """Iterates once over upright RGB frames."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        self.rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.frames = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        self._read = 0

    def __iter__(self) -> Iterator[np.ndarray]:
        while (frame := self._capture.read()[1]) is not None:
            self._read += 1
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        self._capture.release()
        if not self._read:
            raise MmcosError(f'{self.path} is not a readable video')

    def check_complete(self) -> None:
        # Some containers only estimate their length.
        if self._read < 0.95 * self.frames - 2:
            raise MmcosError(
                f'{self.path} is cut off: {self._read} of its {self.frames} frames could be read'
            )


def write_video(path: Path, frames: Iterable[np.ndarray], rate: float) -> None:
    """Save RGB frames as MPEG-4. It needs even sides, so an odd one gets its edge repeated."""
    frames = (np.pad(f, ((0, len(f) % 2), (0, f.shape[1] % 2), (0, 0)), 'edge') for f in frames)
    # The format holds the rate as a fraction of 16-bit numbers.
    rate = round(rate, 3 if rate < 65 else 2 if rate < 655 else 0)
    first = next(frames)
    with atomic_path(path) as partial:
        codec = cv2.VideoWriter.fourcc(*'mp4v')
        writer = cv2.VideoWriter(
            str(partial.absolute()), cv2.CAP_FFMPEG, codec, rate, (first.shape[1], first.shape[0])
        )
        written = 0
        try:
            for frame in chain([first], frames) if writer.isOpened() else ():
                writer.write(cv2.cvtColor(frame, cv2.COLOR_RGB2BGR))
                written += 1
        finally:
            writer.release()
        # The writer reports no failure, not even a full disk.
        if not written or Video(partial).frames != written:
            raise MmcosError(f'could not write {path}')
