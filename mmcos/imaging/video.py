"""Reading and writing video, frame by frame, with each frame's own time."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mmcos.errors import MmcosError
from mmcos.fetching import refuse_pointer
from mmcos.files import atomic_path
from mmcos.imaging.orientation import upright

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer
    from av.video import VideoStream

VIDEO_SUFFIXES = (
    *('.mp4', '.m4v', '.mov', '.qt', '.3gp', '.3g2', '.mkv', '.webm', '.avi', '.divx', '.wmv', '.asf'),
    *('.flv', '.f4v', '.mpg', '.mpeg', '.m2v', '.vob', '.ts', '.mts', '.m2ts', '.mxf', '.ogv', '.dv'),
    *('.mjpg', '.mjpeg', '.h264', '.264', '.h265', '.hevc', '.y4m'),
)
_USUAL_DURATION = Fraction(1, 25)
_TICK = Fraction(1, 90_000)
# Seconds by which a sound file may end before its header says.
_SLACK = 0.5
# From the signs of a display matrix's a, b, c and d.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


class Frame(NamedTuple):
    pixels: np.ndarray  # upright uint8 RGB
    time: Fraction  # seconds since the first frame
    duration: Fraction | None = None  # only the last frame needs one; without it, it lasts as the one before
    number: int = 0  # from 0


def read_video(path: Path, every: float | None = None) -> Iterator[Frame]:
    """The frames as a player shows them. A file that is cut off raises after its last good frame.

    With `every`, only the first frame of each so many seconds.
    """
    import av

    interval, due = Fraction(every or 0).limit_denominator(10**6), Fraction(0)
    with _opened(path) as container:
        stream = container.streams.best('video')
        if not isinstance(stream, av.VideoStream):
            raise MmcosError(f'{path} is not a readable video: it has no pictures')
        usual = 1 / stream.guessed_rate if stream.guessed_rate else _USUAL_DURATION
        number, last, time, start = -1, Fraction(-1), Fraction(0), None
        for number, frame in enumerate(_decoded(container, stream, path)):
            tick = stream.time_base or _TICK
            # AVI has no times of showing, and FFmpeg's guesses at them can be out of order.
            stamp = frame.dts if container.format.name == 'avi' else frame.pts
            if stamp is not None:
                if start is None or stamp * tick - start <= last:  # clips joined end to end
                    start = stamp * tick - time
                time = stamp * tick - start
            duration = frame.duration * tick or usual
            if time >= due:
                due = (time // interval + 1) * interval if interval else due
                yield Frame(_as_shown(frame, stream), time, duration, number)
            last, time = time, time + duration
        if number < 0:
            raise MmcosError(f'{path} is not a readable video: it has no frames')


def creation_time(path: Path) -> str:
    """As the camera wrote it, or empty."""
    with _opened(path) as container:
        return container.metadata.get('creation_time', '')


@contextmanager
def _opened(path: Path) -> Iterator['InputContainer']:
    import av

    refuse_pointer(path)
    # Before version 19, which dropped this option, PyAV stops at a tag that is not UTF-8.
    lenient = {'metadata_errors': 'ignore'} if int(av.__version__.partition('.')[0]) < 19 else {}
    try:
        with av.open(str(path.absolute()), 'r', **lenient) as container:  # type: ignore[call-overload]
            yield container
    except av.FFmpegError as error:
        raise MmcosError(f'{path} is not a readable video: {error.strerror}') from error


def write_video(path: Path, frames: Iterable[Frame]) -> None:
    """Save an H.264 MP4 that browsers play. It needs even sides, so an odd one gets its edge repeated."""
    import av

    frames = iter(frames)
    if (first := next(frames, None)) is None:
        raise MmcosError(f'cannot write {path}: there are no frames')
    height, width = (side + side % 2 for side in first.pixels.shape[:2])
    try:
        with (
            atomic_path(path) as partial,
            av.open(str(partial.absolute()), 'w', 'mp4', {'movflags': '+faststart'}) as container,
        ):
            # Without B-frames, packets come in the order of showing, and each keeps its duration.
            options = {'crf': '18', 'preset': 'veryfast', 'bf': '0'}
            rate = (1 / (first.duration or _USUAL_DURATION)).limit_denominator(1001)
            stream = container.add_stream('libx264', rate, options, width=width, height=height)
            assert isinstance(stream, av.VideoStream)
            codec = stream.codec_context
            stream.time_base = codec.time_base = _TICK
            codec.pix_fmt = 'yuv420p'
            codec.colorspace = codec.color_primaries = codec.color_trc = codec.color_range = 1  # BT.709
            before, duration = None, _USUAL_DURATION
            for frame in chain([first], frames):
                container.mux(stream.encode(_for_encoder(frame, width, height)))
                duration = frame.duration or (frame.time - before if before is not None else duration)
                before = frame.time
            for packet in stream.encode():
                packet.duration = round(duration / _TICK)
                container.mux(packet)
    except (av.FFmpegError, OSError) as error:
        raise MmcosError(f'cannot write {path}: {error.strerror}') from error


def _decoded(container: 'InputContainer', stream: 'VideoStream', path: Path) -> Iterator['VideoFrame']:
    """FFmpeg takes the end of a cut-off file for the end of the video, so hold it to its own header."""
    size = path.stat().st_size
    cut_off = any(entry.pos + entry.size > size for entry in stream.index_entries)
    # Times are in seconds. The sound counts too, since it may outlast the pictures.
    promised = 0 if stream.duration else (container.duration or 0) / 1e6
    if container.format.name == 'avi':  # FFmpeg shortens its duration to fit the file
        promised = float(stream.frames * (stream.time_base or 0))
    reached = 0.0
    for packet in container.demux():
        if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
            reached = max(reached, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream is stream:
            if packet.is_corrupt and packet.pos is not None and packet.pos + packet.size >= size:
                cut_off = True
            else:
                yield from stream.decode(packet)
    if cut_off or reached < promised - _SLACK:
        raise MmcosError(f'{path} is cut off: it ends after {reached:.1f} s')


def _as_shown(frame: 'VideoFrame', stream: 'VideoStream') -> np.ndarray:
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    pixels = frame.to_ndarray(width=width, height=frame.height, format='rgb24')
    if (matrix := frame.side_data.get('DISPLAYMATRIX')) is not None:
        a, b, c, d = np.sign(np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]]).tolist()
        pixels = upright(pixels, _ORIENTATIONS.get((a, b, c, d), 1))
    return np.ascontiguousarray(pixels)


def _for_encoder(frame: Frame, width: int, height: int) -> 'VideoFrame':
    from av import VideoFrame
    from av.video.reformatter import ColorRange, Colorspace

    rows, columns = frame.pixels.shape[:2]
    even = np.pad(frame.pixels, ((0, rows % 2), (0, columns % 2), (0, 0)), 'edge')
    picture = VideoFrame.from_ndarray(even, 'rgb24').reformat(
        width, height, 'yuv420p', dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG
    )
    picture.pts, picture.time_base = round(frame.time / _TICK), _TICK
    return picture
