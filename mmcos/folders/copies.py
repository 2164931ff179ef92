"""Finding a photo again after it was renamed, resized or saved anew. A hash proposes, and detail confirms."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path

import numpy as np

from mmcos.folders.content import spread
from mmcos.folders.looks import Look, look_at
from mmcos.folders.pairing import Pair

# Of a hash's 256 bits: how many may differ in a copy, and in another photo of the same scene.
_PROPOSED, _SAME_SCENE = 30, 64
_RECURS, _SAMPLE = 4, 200  # photos
# The share of the detail that may change when a photo is resized and compressed, and when it is only saved again.
_CHANGED, _UNCHANGED = 0.17, 0.0004
# A copy is this much nearer than the eighth photo of its scene, since there are seldom as many copies.
_STANDS_OUT, _RIVAL = 0.8, 8
_LEAST_DETAIL = 1  # cell of strong detail
_ORDERS, _WINDOW = 16, 4
_ONES = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).sum(axis=1, dtype=np.uint8)


def fingerprints(images: Sequence[Pair | str | Path]) -> list[str]:
    """What a checkpoint stores of each image. No picture can be made from it."""
    return [look.fingerprint for look in look_at(images)]


def hashes(paths: Sequence[str | Path]) -> list[str]:
    """The start of each fingerprint, which is all that checkpoint format 2 stored."""
    return [look.hash.hex() for look in look_at(paths)]


def known_copies(known: Sequence[Look], queries: Sequence[Look]) -> list[bool]:
    """Whether each query is a copy of a known image."""
    same = {look.identity for look in known}
    looks = _distinct([*known, *queries])
    links = _links(looks, range(len(same), len(looks)), below=len(same))
    same.update([looks[copy].identity for copy, _ in links])
    return [look.identity in same for look in queries]


def copy_groups(looks: Sequence[Look]) -> list[int]:
    """A number for each image, which it shares with its copies and with theirs."""
    distinct = _distinct(looks)
    groups = _linked_groups(len(distinct), list(_links(distinct, range(len(distinct)), len(distinct))))
    numbers = {look.identity: group for look, group in zip(distinct, groups)}
    return [numbers[look.identity] for look in looks]


def name_copies(paths: Sequence[Path], groups: Sequence[Hashable]) -> list[str]:
    """`a = b` for each group of more than one."""
    members = defaultdict(list)
    for path, group in zip(paths, groups):
        members[group].append(str(path))
    return [
        ' = '.join(names[:3]) + ' = ...' * (len(names) > 3) for names in members.values() if len(names) > 1
    ]


def join_groups(*groupings: Sequence[Hashable]) -> list[int]:
    """A number for each image, shared by all that any chain of the groupings ties to it."""
    links = []
    for grouping in groupings:
        last = {key: index for index, key in enumerate(grouping)}
        links += [(index, last[key]) for index, key in enumerate(grouping)]
    return _linked_groups(len(groupings[0]), links)


class Scenes:
    """Which images show the same scene, at a cost that grows in step with their number.

    Sorted by a random choice of their bits, like images lie side by side. So each is compared only with a few
    neighbours in several such orders, however many photos one camera took.
    """

    def __init__(self, looks: Sequence[Look]) -> None:
        self.hashes, self.details = _rows([x.hash for x in looks]), _rows([x.detail for x in looks])
        self.formats = np.array([look.format for look in looks])
        random = np.random.default_rng(0)
        keys = (
            np.packbits(bits[:, random.permutation(bits.shape[1])[:128]], axis=1)
            for bits in (np.unpackbits(rows, axis=1) for rows in (self.hashes, self.details) if rows.size)
            for _ in range(_ORDERS)
        )
        self._orders = np.array([np.lexsort(key.T) for key in keys])
        self._ranks = self._orders.argsort(axis=1)
        self._one_camera = False
        sample = spread(range(len(looks)), _SAMPLE)
        self._one_camera = 4 * sum(self.is_fixed(i, self.around(i)[0]) for i in sample) > len(sample)

    def around(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Other images of this one's scene, and in how many bits their hashes differ from its own."""
        ranks = (self._ranks[:, [index]] + np.arange(-_WINDOW, _WINDOW + 1)) % len(self.hashes)
        others = np.unique(np.take_along_axis(self._orders, ranks, axis=1))
        apart = _ONES[self.hashes[others] ^ self.hashes[index]].sum(axis=1, dtype=int)
        alike = (apart <= _SAME_SCENE) & (others != index)
        return others[alike], apart[alike]

    def is_fixed(self, index: int, others: np.ndarray) -> bool:
        """Whether a fixed camera took it: its scene recurs in one format, or a quarter of the set's do."""
        return self._one_camera or max(Counter(self.formats[[index, *others]]).values()) >= _RECURS


def _links(looks: Sequence[Look], wanted: range, below: int) -> Iterator[tuple[int, int]]:
    """Each wanted image with those, among the first `below`, of which it is a copy."""
    if not (wanted and below):
        return
    scenes = Scenes(looks)
    for index in wanted:
        others, apart = scenes.around(index)
        proposed = (apart <= _PROPOSED) & (others < below)
        weights = (np.frombuffer(looks[index].weights, np.uint8) / np.float32(255)) ** 2
        if not proposed.any() or weights.sum() < _LEAST_DETAIL:
            continue
        changed = (
            np.unpackbits(scenes.details[others] ^ scenes.details[index], axis=1) @ weights / weights.sum()
        )
        rival = np.sort(changed)[_RIVAL - 1] if len(others) >= _RIVAL else 1
        proposed &= changed <= min(_CHANGED, _STANDS_OUT * rival - 10 * _UNCHANGED)
        if proposed.any() and scenes.is_fixed(index, others):
            # Two frames of a burst differ by less than compression does. So only the nearest can be the
            # original, and only another size or quality excuses any change.
            excused = scenes.formats[others] != scenes.formats[index]
            proposed &= changed <= _UNCHANGED + 1.1 * changed[proposed].min() * excused
        for other in others[proposed]:
            if _masks_agree(looks[index].place, looks[other].place):
                yield index, other


def _masks_agree(first: bytes, second: bytes) -> bool:
    if not (first and second):
        return True
    (x, y, width), (other_x, other_y, other_width) = first, second
    narrow, wide = sorted((width, other_width))
    return bool(narrow) == bool(wide) and wide <= 1.3 * narrow + 1 and np.hypot(x - other_x, y - other_y) <= 6


def _distinct(looks: Sequence[Look]) -> list[Look]:
    first: dict[bytes, Look] = {}
    for look in looks:
        first.setdefault(look.identity, look)
    return list(first.values())


def _rows(rows: list[bytes]) -> np.ndarray:
    return np.frombuffer(b''.join(rows), np.uint8).reshape(len(rows), -1)


def _linked_groups(count: int, links: list[tuple[int, int]]) -> list[int]:
    from scipy.sparse import coo_array, csgraph  # slow to import

    ends = np.array(links, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(links), bool), tuple(ends)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1].tolist()
