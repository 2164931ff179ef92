"""A list of files, arranged by folder."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from mmcos.folders.content import holds_masks
from mmcos.folders.pairing import Index, index, match, separate
from mmcos.folders.walking import is_picture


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


def _are_pairs(images: Index, masks: Index) -> bool:
    matched = match(images, masks) if masks else {}
    # In a folder of masks, too, `x.png` may lie beside `x_left.png`.
    alike = [images[name][0] for name, paths in matched.items() if paths[0].suffix == images[name][0].suffix]
    return bool(matched) and not holds_masks(alike)
