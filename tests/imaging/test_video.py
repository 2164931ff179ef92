import struct
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest

from mmcos.errors import MmcosError
from mmcos.imaging.video import Frame, read_video, write_video

NOISE = np.random.default_rng(0).integers(0, 256, (30, 48, 64, 3), np.uint8)


def clip(path, pictures=NOISE, codec='libx264', turn=None, sound=0):
    """Ten frames a second, and `sound` seconds of silence."""
    options = {'movflags': '+faststart'} if path.suffix == '.mp4' else {}
    with av.open(str(path), 'w', options=options) as container:
        stream = container.add_stream(codec, 10, width=64, height=48)
        audio = container.add_stream('aac', 8000, layout='mono') if sound else None
        if turn:
            stream.set_display_rotation(*turn)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, 'rgb24')))
        container.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), 'fltp', 'mono')
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(audio.encode(silence) + audio.encode())
    return path


@pytest.mark.parametrize('name', ['a.mp4', 'a.mkv', 'a.avi', 'a.ts', 'a.flv', 'a.h264'])
def test_sound_files_give_every_frame_at_its_time(tmp_path, name):
    times = [frame.time for frame in read_video(clip(tmp_path / name))]
    assert times == [Fraction(index, 10) for index in range(30)]


def test_a_tag_need_not_be_utf_8(tmp_path):
    path = clip(tmp_path / 'a.avi')
    assert b'Lavf' in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b'Lavf', b'Caf\xe9'))
    assert len(list(read_video(path))) == 30


def test_sound_may_outlast_the_pictures(tmp_path):
    assert len(list(read_video(clip(tmp_path / 'a.mkv', sound=6)))) == 30


@pytest.mark.parametrize('quarters', range(4))
@pytest.mark.parametrize('mirrored', [False, True])
def test_frames_come_upright(tmp_path, photo, quarters, mirrored):
    [frame] = read_video(clip(tmp_path / 'a.mp4', [photo], turn=(90 * quarters, mirrored)))
    expected = np.rot90(photo, quarters)[:, :: -1 if mirrored else 1]
    assert np.abs(frame.pixels.astype(int) - expected).mean() < 5


def test_a_trimmed_video_is_not_cut_off(tmp_path):
    path = clip(tmp_path / 'a.mp4', codec='mpeg4')
    data = bytearray(path.read_bytes())
    movie, media = (struct.unpack_from('>I', data, data.index(box) + 16)[0] for box in (b'mvhd', b'mdhd'))
    struct.pack_into('>II', data, data.index(b'elst') + 12, 2 * movie, media)  # play 2 s, from 1 s on
    path.write_bytes(data)
    assert len(list(read_video(path))) == 20


@pytest.mark.parametrize('name', ['a.mp4', 'a.mov', 'a.mkv', 'a.avi', 'a.flv'])
@pytest.mark.parametrize('kept', [0, 0.6])
def test_a_cut_off_video_is_named(tmp_path, name, kept):
    path = clip(tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(MmcosError, match=f'{name} is (cut off|not a readable video)'):
        list(read_video(path))


def test_a_written_video_keeps_uneven_times_and_colours_and_suits_browsers(tmp_path):
    times = [Fraction(time, 1000) for time in (0, 8, 50, 1200, 1233)]
    colour = np.full((75, 101, 3), (200, 40, 90), np.uint8)
    write_video(tmp_path / 'a.mp4', [Frame(colour, time, Fraction(1, 2)) for time in times])
    with av.open(str(tmp_path / 'a.mp4')) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.height, codec.width) == ('h264', 'yuv420p', 76, 102)
        assert [frame.pts * frame.time_base for frame in container.decode(video=0)] == times
        assert container.duration == 1_733_000
    data = (tmp_path / 'a.mp4').read_bytes()
    assert data.index(b'moov') < data.index(b'mdat')
    frames = list(read_video(tmp_path / 'a.mp4'))
    assert [frame.time for frame in frames] == times
    assert np.abs(frames[0].pixels.astype(int) - colour[0, 0]).max() <= 4


FULL_DISK = """
import resource, sys
from pathlib import Path
from mmcos.imaging.video import read_video, write_video
frames = list(read_video(Path(sys.argv[1])))
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
write_video(Path(sys.argv[1]).with_name('out.mp4'), frames)
"""


@pytest.mark.skipif(sys.platform != 'linux', reason='caps file size as Linux does')
def test_a_failed_write_is_named_and_leaves_nothing(tmp_path):
    source = clip(tmp_path / 'a.mp4')
    result = subprocess.run([sys.executable, '-c', FULL_DISK, source], capture_output=True, text=True)
    assert 'MmcosError: cannot write' in result.stderr and list(tmp_path.iterdir()) == [source]
