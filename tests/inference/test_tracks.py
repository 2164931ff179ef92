import numpy as np
import pytest

from mmcos.inference.objects import FoundObject
from mmcos.inference.tracks import FrameResult, link


def box(left, top=100, width=40, height=40):
    centre = (left + width / 2, top + height / 2)
    return FoundObject(
        width * height, (left, top, width, height), centre, 0.9, np.ones((height, width), bool)
    )


def frames_of(scenes, rate=25):
    return (FrameResult(n, n / rate, 1 / rate, (480, 854), 0.9, boxes) for n, boxes in enumerate(scenes))


def tracks(pattern, rate=25):
    """Each frame's track, for a still object that is seen at each x."""
    linked = link(frames_of(([box(100)] * (seen == 'x') for seen in pattern), rate))
    return ''.join(str(frame.objects[0].track or 'x') if frame.objects else '.' for frame in linked)


@pytest.mark.parametrize(
    'seen, rate, expected',
    [
        ('..x...xx...x', 25, '............'),
        ('x.x.x...', 25, '11111...'),
        ('xxx' + 11 * '.' + 'x..', 25, 15 * '1' + '..'),
        ('xxx' + 12 * '.' + 'xxx', 25, '111' + 12 * '.' + '222'),
        (8 * '..xx', 25, '..' + 30 * '1'),
        (4 * '..xx', 25, 16 * '.'),
        (16 * '..x', 30, '..' + 46 * '1'),
        (8 * '..xxxx', 60, '..' + 46 * '1'),
        (16 * '........x', 30, 144 * '.'),
        ('.x...xx.', 5, '.....11.'),
        ('.x...xx.x..x', 1, '.x...11.1..x'),
    ],
)
def test_a_track_outlives_a_gap_and_a_flash_is_none(seen, rate, expected):
    assert tracks(seen, rate) == expected


def test_objects_that_pass_each_other_keep_their_tracks():
    scenes = [[box(10 * n), box(600 - 10 * n, 104)][:: (-1) ** n] for n in range(60)]
    paths = {(one.box[1], one.track) for frame in link(frames_of(scenes)) for one in frame.objects}
    assert paths == {(100, 1), (104, 2)}


def test_a_small_fast_object_is_one_track_through_a_gap():
    scenes = [[box(25 * n, 100, 6, 6)] * (not 15 < n < 21) for n in range(30)]
    found = [(one.box[0], one.track) for frame in link(frames_of(scenes)) for one in frame.objects]
    assert found == [(25 * n, 1) for n in range(30)]


@pytest.mark.parametrize('rate, step', [(10, 250), (30, 100), (60, 60)])
def test_an_object_that_crosses_in_a_third_of_a_second_is_one_track(rate, step):
    places = range(0, 800, step)
    linked = link(frames_of(([box(left)] for left in places), rate))
    assert [(one.box[0], one.track) for frame in linked for one in frame.objects] == [(x, 1) for x in places]


@pytest.mark.parametrize('rate, places', [(10, [0, 300]), (25, [0, 150, 0, 150, 0])])
def test_flashes_that_make_no_path_are_no_track(rate, places):
    scenes = [[box(left, 100 + 70 * n)] for n, left in enumerate(places)]
    assert not any(frame.objects for frame in link(frames_of(scenes, rate)))


def test_the_parts_of_a_cut_object_share_its_track():
    whole, cut = [box(100, width=120)], [box(100, width=60), box(180)]
    linked = list(link(frames_of(5 * [cut] + 5 * [whole] + 20 * [cut])))
    assert {one.track for frame in linked for one in frame.objects} == {1} and len(linked[-1].objects) == 2


def test_frames_come_in_order_and_never_wait_long():
    rng, read = np.random.default_rng(0), []

    def scenes():
        for n in range(300):
            read.append(n)
            yield [box(*rng.integers(0, 400, 2).tolist()) for _ in range(rng.integers(4))]

    for n, frame in enumerate(link(frames_of(scenes()))):
        assert frame.number == n and read[-1] - n <= 3 * 25
        assert frame.mask.shape == (480, 854) and all(one.track for one in frame.objects)
    assert n == 299


def test_one_bad_frame_does_not_break_a_track():
    scenes = 5 * [[box(100)]] + [[box(70, 70, 105, 105)]] + 20 * [[box(100, width=30, height=30)]]
    assert {one.track for frame in link(frames_of(scenes)) for one in frame.objects} == {1}
