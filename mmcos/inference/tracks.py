"""Linking the objects of a video's frames into tracks, and deciding on each track as a whole.

The method is SORT's: each track moves on at its last speed, the Hungarian method pairs tracks with objects, and a
new track is on trial until it has been seen a few times. Pairs go by distance, as small, fast boxes do not overlap.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from mmcos.inference.backend import Size
from mmcos.inference.objects import FoundObject, mask_of

# Seconds.
_GAP = 0.5  # for which a track outlives its object
_TRIAL = 0.1  # for which an object must be seen steadily, in two frames at least
_FLICKERING = 0.5  # or else in all, while it comes and goes
_CROSSING = 1  # in which an object may cross the frame, on top of the speed that is expected of it
_LEAP = 0.2  # the same for its first step, when nothing is known of its speed
_APART = 0.26  # between frames that can no longer overrule one another
_GROWTH = math.log(8)  # of an object's area, from one sighting to the next
_PART_GAP = 0.35  # between the parts of one object, as a share of its length


@dataclass(frozen=True)
class TrackedObject(FoundObject):
    track: int | None = None  # from 1. None for an object that was seen once, among frames that lie far apart
    carried: bool = False  # the network missed it here, and its shape is that of a frame nearby


@dataclass(eq=False)
class FrameResult:
    number: int  # from 0
    time: float  # in seconds
    span: float  # the seconds that it stands for
    size: Size
    score: float  # of this frame alone
    objects: Sequence[FoundObject]  # once linked, each is a `TrackedObject`
    image: np.ndarray | None = field(default=None, repr=False)  # uint8 RGB

    @property
    def mask(self) -> np.ndarray:
        """bool (H,W): the pixels of the `objects`."""
        return mask_of(self.objects, self.size)


def link(frames: Iterable[FrameResult]) -> Iterator[FrameResult]:
    """The same frames, each with its objects as the tracks decide them. A few frames wait for later ones."""
    tracks: list[_Track] = []
    waiting: deque[FrameResult] = deque()
    numbers = count(1)
    for frame in frames:
        regions, frame.objects = frame.objects, []
        waiting.append(frame)
        for track in [track for track in tracks if not track.reaches(frame)]:
            tracks.remove(track)
            track.end()
        for track, parts in _assign(tracks, regions, frame).items():
            if not track.seen:
                tracks.append(track)
            track.extend(frame, parts, numbers)
        for track in tracks:
            if track.seen[-1].frame is not frame:
                track.missed.append(frame)
        undecided = min((track.undecided_from for track in tracks), default=math.inf)
        while waiting and waiting[0].number < undecided:
            yield _sorted(waiting.popleft())
    for track in tracks:
        track.end()
    yield from map(_sorted, waiting)


class _Sighting:
    """One object in one frame. A branch in front of it may have cut it into parts."""

    def __init__(self, frame: FrameResult, parts: list[FoundObject]) -> None:
        self.frame, self.parts = frame, parts
        self.area = sum(part.area for part in parts)
        self.centre = np.average([part.centre for part in parts], 0, [part.area for part in parts])
        boxes = np.array([part.box for part in parts])
        self.low, self.high = boxes[:, :2].min(0), (boxes[:, :2] + boxes[:, 2:]).max(0)
        self.length = (self.high - self.low).max()

    def reach(self, frame: FrameResult, crossing: float = _CROSSING) -> float:
        """How far from where it is expected it may turn up in a later frame."""
        return self.length / 2 + math.hypot(*frame.size) * frame.span / crossing

    def put(self, frame: FrameResult, track: int | None, centre: np.ndarray | None = None) -> None:
        """Into its own frame, or moved to a `centre` in another."""
        move = np.zeros(2) if centre is None else (centre - self.centre).round()
        across, down = move.clip(-self.low, frame.size[::-1] - self.high).astype(int).tolist()
        for part in self.parts:
            (left, top, width, height), (x, y) = part.box, part.centre
            moved = replace(
                part, box=(left + across, top + down, width, height), centre=(x + across, y + down)
            )
            placed = TrackedObject(**vars(moved), track=track, carried=frame is not self.frame)
            frame.objects = [*frame.objects, placed]


class _Track:
    def __init__(self) -> None:
        self.number: int | None = None  # None while it is on trial
        self.seen: list[_Sighting] = []  # all that are on trial, and later only the last
        self.recent: deque[_Sighting] = deque(maxlen=2)  # so that one bad frame cannot lead it astray
        self.missed: list[FrameResult] = []
        self.speed = np.zeros(2)
        self.steady = 0.0  # the seconds of its sightings since it last missed two frames in a row
        self.leapt = False  # its first step was so long that a third sighting must confirm the path

    def reaches(self, frame: FrameResult) -> bool:
        """Any track outlives one missed frame."""
        last = self.seen[-1].frame
        in_time = frame.time - last.time <= (_GAP if self.number else _APART)
        return frame.size == last.size and (in_time or self.is_steady)

    @property
    def is_steady(self) -> bool:
        return len(self.missed) < 2 or self.missed[-2].number < self.seen[-1].frame.number

    @property
    def may_leap(self) -> bool:
        return len(self.recent) == 1 and self.is_steady and self.seen[0].frame.span <= _APART

    @property
    def undecided_from(self) -> int:
        return self.seen[0].frame.number + (self.number is not None)

    def extend(self, frame: FrameResult, parts: list[FoundObject], numbers: Iterator[int]) -> None:
        new = _Sighting(frame, parts)
        if self.seen:
            last = self.seen[-1]
            step, seconds = new.centre - last.centre, frame.time - last.frame.time
            if self.may_leap and math.hypot(*step) >= last.reach(frame):
                self.speed, self.leapt = step / seconds, True
            else:
                self.speed = 0.7 * self.speed + 0.3 * step / seconds
        self.steady = self.steady * self.is_steady + frame.span
        self.seen.append(new)
        self.recent.append(new)
        if self.number is None:
            lasts = self.steady >= _TRIAL or sum(one.frame.span for one in self.seen) >= _FLICKERING
            if len(self.seen) < 2 + self.leapt or not lasts:
                return
            self.number = next(numbers)
            self.seen[0].put(self.seen[0].frame, self.number)
        for before, after in zip(self.seen, self.seen[1:]):
            after.put(after.frame, self.number)
            start, end = before.frame.time, after.frame.time
            for between in self.missed:
                if 0 < (share := (between.time - start) / (end - start)) < 1 and end - start <= _GAP:
                    centre = before.centre + share * (after.centre - before.centre)
                    (before if share <= 0.5 else after).put(between, self.number, centre)
        self.seen, self.missed = [new], []

    def end(self) -> None:
        if self.number is None and (lone := self.seen[0]).frame.span > _APART:
            lone.put(lone.frame, None)


def _assign(
    tracks: list[_Track], regions: Sequence[FoundObject], frame: FrameResult
) -> dict[_Track, list[FoundObject]]:
    """Each track takes one region. Any other is a part of the object next to it, or begins a new track."""
    taken: dict[int, _Track] = {}
    # A speck that is on trial must not take an object from its track, nor a leap one from a shorter step.
    for wanting, crossing in (
        ([track for track in tracks if track.number], _CROSSING),
        ([track for track in tracks if not track.number], _CROSSING),
        ([track for track in tracks if track.may_leap], _LEAP),
    ):
        free = [index for index in range(len(regions)) if index not in taken]
        takers = [track for track in wanting if track not in taken.values()]
        for row, column in _pairs(takers, [regions[index] for index in free], frame, crossing):
            taken[free[column]] = takers[row]
    parts: dict[_Track, list[FoundObject]] = {}
    for index in sorted(
        range(len(regions)), key=lambda i: (i not in taken or not taken[i].number, -regions[i].area)
    ):
        region, track = regions[index], taken.get(index)
        if track is None or track.number is None:
            near = (
                other
                for other in parts
                if (track is None or other.number) and _is_part(region, other, parts[other])
            )
            track = next(near, track) or _Track()
        parts.setdefault(track, []).append(region)
    return parts


def _pairs(
    tracks: list[_Track], regions: list[FoundObject], frame: FrameResult, crossing: float
) -> list[tuple[int, int]]:
    from scipy.optimize import linear_sum_assignment

    if not (tracks and regions):
        return []
    centres, areas = np.array([one.centre for one in regions]), np.array([one.area for one in regions])
    costs = np.full((len(tracks), len(regions)), 2.0)
    for track, row in zip(tracks, costs):
        for last in track.recent:
            expected = last.centre + track.speed * min(frame.time - last.frame.time, _GAP)
            distance = np.hypot(*(centres - expected).T) / last.reach(frame, crossing)
            growth = abs(np.log(areas / last.area)) / _GROWTH
            np.minimum(row, distance + growth / 2, out=row, where=np.maximum(distance, growth) < 1)
    return [pair for pair in zip(*linear_sum_assignment(costs)) if costs[pair] < 2]


def _is_part(region: FoundObject, track: _Track, parts: list[FoundObject]) -> bool:
    length = max(*parts[0].box[2:], track.seen[-1].length if track.seen else 0)
    left, top, width, height = region.box
    return any(
        max(x - left - width, left - x - across, y - top - height, top - y - down) <= _PART_GAP * length
        for x, y, across, down in (part.box for part in parts)
    )


def _sorted(frame: FrameResult) -> FrameResult:
    frame.objects = sorted(frame.objects, key=lambda found: -found.confidence)
    return frame
