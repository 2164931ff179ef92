"""Lay out the data of the built-in models `polyp` and `polyp-fast`, as train, val and test.

POLYP holds the usual TrainDataset and TestDataset. POLYPGEN holds train and test, each with images and masks,
whose names begin with their centre or healthy sequence: centre1_0000.jpg, healthy9_0400.jpg.
"""

import argparse
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

VALIDATING_SEQUENCES = ('healthy2', 'healthy7', 'healthy9')
# The last of each centre's frames, since neighbours often show one polyp.
VALIDATING_FRAMES = 32
_MOVING = 5  # the standard deviation, in grey levels, above which a pixel belongs to the camera's view


def images_in(folder: Path) -> list[Path]:
    return sorted((folder / 'images').iterdir())


def mask_of(image: Path) -> Path:
    return next((image.parents[1] / 'masks').glob(f'{image.stem}.*'))


def copy_pairs(images: Sequence[Path], folder: Path) -> None:
    for part, paths in (('images', images), ('masks', map(mask_of, images))):
        (folder / part).mkdir(parents=True, exist_ok=True)
        for path in paths:
            shutil.copyfile(path, folder / part / path.name)


def write_pair(folder: Path, name: str, image: np.ndarray, mask: np.ndarray) -> None:
    cv2.imwrite(str(folder / 'images' / f'{name}.jpg'), image)
    cv2.imwrite(str(folder / 'masks' / f'{name}.png'), mask)


class Screen:
    """What stays still in a sequence: the border, side panel, inset and banner of its equipment."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.frames = np.stack([cv2.imread(str(path)) for path in paths])
        moving = (self.frames.std(0).max(2) > _MOVING).astype(np.uint8)
        moving = cv2.morphologyEx(moving, cv2.MORPH_OPEN, np.ones((15, 15), np.uint8))
        _, regions, boxes, _ = cv2.connectedComponentsWithStats(moving)
        largest = 1 + boxes[1:, cv2.CC_STAT_AREA].argmax()
        left, top, width, height = boxes[largest, :4].tolist()
        self.view, self.size = regions == largest, (width, height)
        self.box = np.s_[top : top + height, left : left + width]

    def show(self, image: Path, frame: int) -> tuple[np.ndarray, np.ndarray]:
        """Another image and its mask, as this equipment would show them."""
        screen = self.frames[frame % len(self.frames)]
        pasted, mask = screen.copy(), np.zeros(self.view.shape, np.uint8)
        pasted[self.box] = cv2.resize(cv2.imread(str(image)), self.size, interpolation=cv2.INTER_AREA)
        mask[self.box] = cv2.resize(cv2.imread(str(mask_of(image)), 0), self.size) > 127
        return np.where(self.view[..., None], pasted, screen), mask * self.view * np.uint8(255)


def swap_screens(sequences: dict[str, list[Path]], polyps: Sequence[Path], folder: Path) -> None:
    """Add polyps on the healthy frames' screens, and healthy frames without them.

    Otherwise the screen tells the two apart, and a model learns the equipment in place of the tissue.
    """
    screens = {name: Screen(paths) for name, paths in sequences.items()}
    for name, screen in screens.items():
        for index, frame in enumerate(screen.frames[::2]):
            view = frame[screen.box]
            write_pair(folder, f'{name}_view{index}', view, np.zeros(view.shape[:2], np.uint8))
    in_turn = list(screens.values())
    for index, image in enumerate(polyps):
        write_pair(folder, f'{image.stem}_screened', *in_turn[index % len(in_turn)].show(image, index))


def lay_out(polyp: Path, polypgen: Path, out: Path, every: int, hold_out: str | None) -> None:
    out.mkdir(parents=True)
    sources = defaultdict(list)
    for image in images_in(polypgen / 'train'):
        sources[image.name.partition('_')[0]].append(image)
    polyps, sequences = images_in(polyp / 'TrainDataset')[::every], {}
    for name, images in sorted(sources.items()):
        if name in (*VALIDATING_SEQUENCES, hold_out):
            copy_pairs(images, out / 'val')
        elif name.startswith('centre'):
            kept = len(images) if hold_out else -VALIDATING_FRAMES
            polyps += images[:kept]
            copy_pairs(images[kept:], out / 'val')
        else:
            sequences[name] = images
    for images in (polyps, *sequences.values()):
        copy_pairs(images, out / 'train')
    swap_screens(sequences, polyps[::5], out / 'train')
    copy_pairs(images_in(polypgen / 'test'), out / 'test' / 'PolypGen')
    for folder in (polyp / 'TestDataset').iterdir():
        copy_pairs(images_in(folder), out / 'test' / folder.name)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ('polyp', 'polypgen', 'out'):
        parser.add_argument(argument, type=Path, metavar=argument.upper())
    parser.add_argument('--every', type=int, default=1, metavar='N', help="take every Nth of POLYP's pairs")
    parser.add_argument(
        '--hold-out', metavar='CENTRE', help='validate on it, and not on a part of each centre'
    )
    lay_out(**vars(parser.parse_args()))
