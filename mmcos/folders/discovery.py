"""Finding the folders that pair: they share file names, and one of them holds masks."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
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
_BY_PRODUCT = re.compile(r'(.*[ _-])?(edge|instance|scribble)s?|SegmentationObject.*', re.I)
_SCRIBBLES = re.compile('scribbles?', re.I)
_MAX_FIGURES = 3


class Tree:
    """The pictures below `root`. A folder with none at any depth is left out."""

    def __init__(self, root: Path, files: Iterable[Path]) -> None:
        self.root = root
        self.below: dict[Path, list[Path]] = defaultdict(list)  # at any depth
        self.children: dict[Path, list[Path]] = defaultdict(list)
        self.with_readme = set()
        self._indexes: dict[Path, Index] = {}
        by_folder = defaultdict(list)
        for path in sorted(files, key=lambda path: path.parts):
            if is_picture(path):
                by_folder[path.parts[:-1]].append(path)
            elif path.stem.lower() == 'readme':
                self.with_readme.add(path.parent)
        own = {Path(*parts): by_folder[parts] for parts in sorted(by_folder)}
        for folder, pictures in own.items():
            for above in self.line(folder):
                if above != root and above not in self.below:
                    self.children[above.parent].append(above)
                self.below[above] += pictures
        # The images and the masks that lie directly in each folder, and the folders where those pair.
        self.own = {folder: separate(index(folder, pictures)) for folder, pictures in own.items()}
        self.mixed = {folder for folder, sides in self.own.items() if _are_pairs(*sides)}

    def line(self, folder: Path) -> list[Path]:
        """A folder and its parents, up to the root."""
        return [folder, *folder.parents[: len(folder.parts) - len(self.root.parts)]]

    def index(self, folder: Path) -> Index:
        if folder not in self._indexes:
            self._indexes[folder] = index(folder, sorted(self.below[folder], key=lambda path: path.parts))
        return self._indexes[folder]

    def flat_index(self, folder: Path) -> Index:
        """The same without the names of subfolders, but for those that name a split."""
        flat: Index = defaultdict(list)
        for name, paths in self.index(folder).items():
            *above, stem = name.split('/')
            flat['/'.join((*filter(split_of, above), stem))] += paths
        return dict(flat)


class Survey(Tree):
    """The sources among the files below a folder. It raises nothing: a source carries its own fault."""

    def __init__(self, root: Path, files: Iterable[Path], scribble: bool = False) -> None:
        super().__init__(root, files)
        self._scribble = scribble
        self.sources = self._search(root)
        self.sources += [] if scribble else list(self._other_folders())

    def _search(self, folder: Path) -> list[Source]:
        inner = {child: self._search(child) for child in self.children[folder]}
        free = [child for child, found in inner.items() if not found]
        here = []
        if len(free) + (folder in self.own) > 1:
            here = list(self._pair_siblings(folder, free, self.index))
            here = here or list(self._pair_siblings(folder, free, self.flat_index))
        # Beside a set, only a split is more of the data. Anything else may be a backup.
        return here + [s for child in inner for s in inner[child] if not here or split_of(child.name)]

    def _pair_siblings(
        self, folder: Path, free: list[Path], listed: Callable[[Path], Index]
    ) -> Iterator[Source]:
        photos, labels, clean = self._roles(free)
        claimed: dict[Path, Path] = {}
        for top in (photos or [folder]) if labels else ():
            divisions = [child for child in self.children[top] if split_of(child.name) and photos]
            for images in divisions or [top]:
                parts = folder.relative_to(self.root).parts + ((images.name,) if divisions else ())
                split = split_of(*parts, (photos and split_in(top.name)) or '')
                own = listed(images) if photos else self.own.get(folder, ({}, {}))[0]
                beside = {c: self._division(c, images) for c in free if c not in photos}
                beside = {c: place for c, place in beside.items() if match(own, listed(place))}
                rivals = [c for c in labels if c in beside and split_in(c.name) in (None, split)]
                rivals = [c for c in rivals if split_in(c.name)] or rivals
                if len(_named(rivals, _LABELS)) == 1:
                    rivals = _named(rivals, _TRUTH) or rivals
                if not rivals:
                    continue
                masks = beside[rivals[0]]
                targets = listed(self._division(clean, images)) if clean else None
                pairing, fault = _pair(own, listed(masks), targets)
                owners = {claimed.setdefault(mask, images) for pair in pairing.pairs for mask in pair.masks}
                if len(rivals) > 1:
                    fault = f'any of {name_some(rivals, 9)} could hold the masks of {images}. {SETTLE}'
                elif others := owners - {images}:
                    fault = f'{masks} could hold the masks of {min(others)} or of {images}. {SETTLE}'
                yield Source(parts, split, images, masks, pairing, fault, tuple(beside.values()))

    def _roles(self, folders: list[Path]) -> tuple[list[Path], list[Path], Path | None]:
        """Those that may hold the images, those that may hold the masks, and the clean counterparts."""
        clean = next((c for c in folders if c.name.lower() == 'clean' and len(folders) > 2), None)
        folders = [c for c in folders if c != clean]
        named = _named(folders, IMAGE_FOLDER)
        pure = [c for c in folders if c not in named and not self.mixed & {c, *self.children[c]}]
        drawn = [c for c in pure if holds_masks(self.below[c], bool(_LABELS.fullmatch(c.name)))]
        # Beside `images`, odd files in `masks` are masks all the same, and the reader says what is wrong.
        labels = [c for c in drawn if not _BY_PRODUCT.fullmatch(c.name)] or (
            named and _named(folders, _LABELS)
        )
        labels = _named(folders, _SCRIBBLES) if self._scribble else labels
        photos = [c for c in folders if c not in drawn + labels]
        return [c for c in photos if c in named or split_in(c.name) or not named], labels, clean

    def _other_folders(self) -> Iterator[Source]:
        """Folders that hold both images and masks, and folders of photos that have no masks."""
        taken = {folder for source in self.sources for folder in (source.images, *source.companions)}
        sets = {folder.parent for folder in taken}
        holders = {above for folder in taken | self.mixed for above in folder.parents}
        for folder, (images, masks) in self.own.items():
            parts, line = folder.relative_to(self.root).parts, self.line(folder)
            few = folder in self.with_readme and len(masks) <= _MAX_FIGURES
            is_figure = folder in holders and (few or folder not in self.mixed)
            is_aside = sets.intersection(line) and not split_of(*parts)
            if images and not (taken.intersection(line) or is_figure or is_aside):
                place = folder if folder in self.mixed else None
                yield Source(parts, split_of(*parts), folder, place, *_pair(images, masks))

    def _division(self, folder: Path, images: Path) -> Path:
        """The subfolder for the same split as `images`, or the whole folder where it serves every split."""
        split = split_of(images.name)
        return next((c for c in self.children[folder] if split and split_of(c.name) == split), folder)


def _are_pairs(images: Index, masks: Index) -> bool:
    matched = match(images, masks) if masks else {}
    # In a folder of masks, too, `x.png` may lie beside `x_left.png`.
    alike = [images[name][0] for name, paths in matched.items() if paths[0].suffix == images[name][0].suffix]
    return bool(matched) and not holds_masks(alike)


def _pair(images: Index, masks: Index, clean: Index | None = None) -> tuple[Pairing, str]:
    try:
        return pair_files(images, masks, clean), ''
    except MmcosError as error:
        return Pairing(), str(error)


def _named(folders: list[Path], pattern: re.Pattern[str]) -> list[Path]:
    return [folder for folder in folders if pattern.fullmatch(folder.name)]
