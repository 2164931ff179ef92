"""Finding the folders that pair: they share file names, and one of them holds masks."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.folders.content import holds_masks
from mmcos.folders.naming import IMAGE_FOLDER, Source, split_in, split_of
from mmcos.folders.pairing import Index, Pairing, index, match, pair_files, separate
from mmcos.folders.walking import is_picture

SETTLE = '`mmcos prepare --images DIR --masks DIR` names the two folders outright.'
# Names only break ties. `mask` breaks none, because it may be a camera's field of view.
_TRUTH = re.compile(r'gts?|gt_object|ground[ _-]?truths?|labels?|annotations?|ann_dir', re.I)
_LABELS = re.compile(rf'(duts-t[re]-)?masks?|{_TRUTH.pattern}', re.I)
_BY_PRODUCT = re.compile(r'(.*[ _-])?(edge|instance|scribble)s?|SegmentationObject', re.I)
_SCRIBBLES = re.compile('scribbles?', re.I)


@dataclass
class Survey:
    """What the files below a folder are. It raises nothing: a source carries its own fault."""

    root: Path
    files: Iterable[Path]
    scribble: bool = False
    sources: list[Source] = field(init=False)

    def __post_init__(self) -> None:
        self.below: dict[Path, list[Path]] = defaultdict(list)  # the pictures at any depth
        self._children: dict[Path, set[Path]] = defaultdict(set)
        own, readmes = defaultdict(list), set()
        for path in sorted(self.files, key=lambda path: path.parts):
            if is_picture(path):
                own[path.parent].append(path)
            elif path.stem.lower() == 'readme':
                readmes.add(path.parent)
        for folder, pictures in own.items():
            for above in (folder, *folder.parents[: len(folder.parts) - len(self.root.parts)]):
                self.below[above] += pictures
                self._children[above.parent] |= {above} - {self.root}
        self.own = {folder: separate(index(folder, pictures)) for folder, pictures in own.items()}
        self._mixed = {folder for folder, sides in self.own.items() if sides[1] and match(*sides)}
        self.sources = self._search(self.root)
        self._add_other_folders(readmes)

    def _search(self, folder: Path) -> list[Source]:
        inner = {child: self._search(child) for child in sorted(self._children[folder])}
        free = [child for child, found in inner.items() if not found]
        here = list(self._pair_siblings(folder, free)) if len(free) + (folder in self.own) > 1 else []
        # Beside a set, only a split is more of the data. Anything else may be a backup.
        return here + [s for child in inner for s in inner[child] if not here or split_of(child.name)]

    def _pair_siblings(self, folder: Path, free: list[Path]) -> Iterator[Source]:
        pure = [
            c
            for c in free
            if not IMAGE_FOLDER.fullmatch(c.name) and not self._mixed & {c, *self._children[c]}
        ]
        drawn = [child for child in pure if holds_masks(self.below[child])]
        labels = [child for child in drawn if not _BY_PRODUCT.fullmatch(child.name)] or _named(free, _LABELS)
        labels = _named(free, _SCRIBBLES) if self.scribble else labels
        clean = next((child for child in free if child.name.lower() == 'clean'), None)
        photos = [child for child in free if child not in (*drawn, *labels, clean)]
        photos = _named(photos, IMAGE_FOLDER) or photos or [clean or folder]
        claimed: dict[Path, Path] = {}
        for top in photos if labels else ():
            for images in [c for c in sorted(self._children[top]) if split_of(c.name) and top != folder] or [
                top
            ]:
                parts = (images.parent if top == images != folder else folder).relative_to(self.root).parts
                parts += (images.name,) if images != top else ()
                split = split_of(*parts, split_in(top.name) or '' if top != folder else '')
                own = self.own.get(folder, ({},))[0] if top == folder else self._index(images)
                places = [self._division(c, images) for c in labels if split_in(c.name) in (None, split)]
                if not (rivals := [place for place in places if match(own, self._index(place))]):
                    continue
                if len(named := _named(rivals, _LABELS)) == 1:
                    rivals = _named(named, _TRUTH) or rivals
                masks, pairing, fault = rivals[0], Pairing(), ''
                try:
                    targets = self._index(self._division(clean, images)) if clean and clean != top else None
                    pairing = pair_files(own, self._index(masks), targets)
                except MmcosError as error:
                    fault = str(error)
                if len(rivals) > 1:
                    fault = f'any of {name_some(rivals, 9)} could hold the masks of {images}. {SETTLE}'
                for other in {claimed.setdefault(m, images) for p in pairing.pairs for m in p.masks} - {
                    images
                }:
                    fault = f'{masks} could hold the masks of {other} or of {images}. {SETTLE}'
                beside = [self._division(child, images) for child in free if child not in photos]
                companions = tuple(c for c in beside if c in rivals or match(own, self._index(c)))
                yield Source(parts, split, images, masks, pairing, fault, companions)

    def _add_other_folders(self, readmes: set[Path]) -> None:
        """Folders that hold both images and masks, and folders of photos that have no masks."""
        tops = {s.images for s in self.sources} | {c for s in self.sources for c in s.companions}
        set_folders = {top.parent for top in tops}
        holders = {above for top in tops | self._mixed for above in top.parents}
        for folder, (images, masks) in self.own.items():
            parts = folder.relative_to(self.root).parts
            line = [folder, *folder.parents[: len(parts)]]
            is_figure = folder in holders and (
                folder not in self._mixed or (folder in readmes and len(masks) < 4)
            )
            is_beside = set_folders.intersection(line) and not split_of(*parts)
            if images and not (tops.intersection(line) or is_figure or is_beside or self.scribble):
                try:
                    pairing, fault = pair_files(images, masks), ''
                except MmcosError as error:
                    pairing, fault = Pairing(), str(error)
                place = folder if folder in self._mixed else None
                self.sources.append(Source(parts, split_of(*parts), folder, place, pairing, fault))

    def _index(self, folder: Path) -> Index:
        return index(folder, sorted(self.below[folder], key=lambda path: path.parts))

    def _division(self, folder: Path, images: Path) -> Path:
        """The subfolder for the same split as `images`, or the whole folder where it serves every split."""
        split = split_of(images.name)
        return min((c for c in self._children[folder] if split and split_of(c.name) == split), default=folder)


def _named(folders: list[Path], pattern: re.Pattern[str]) -> list[Path]:
    return [folder for folder in folders if pattern.fullmatch(folder.name)]
