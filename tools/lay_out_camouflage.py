"""Lay out the data of the built-in model `camouflage-fast`, as train, val and test.

Every photo of a camouflage set holds an animal, so a model learns to mark a photo's main object, whatever it is.
This adds scenes with no animal, and pastes things that are none. Animals are pasted too, so that pasting says nothing.

COD holds the usual TrainDataset and TestDataset. Three packages of Debian 12 are unpacked into DEBIAN:
    apt-get download opencv-doc tuxpaint-data tuxpaint-stamps-default
    for package in *.deb; do dpkg -x $package DEBIAN; done
"""

import argparse
import shutil
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from mmcos.folders import VAL_AT_LEAST, VAL_FRACTION, DataFolder, Pair, all_pairs, read_truth
from mmcos.imaging.reading import read_image
from mmcos.imaging.writing import write_image
from mmcos.runs import sets_of

SCENES = {
    'tuxpaint/templates': (
        'burnt_bark cliff corn_maze lighthouse mossy_bark mossy_log mudstone ocean_splash ocean_waves redwoods_above '
        'rocks sun_behind_clouds sun_behind_leaves trees_above trees_at_dusk wool_mill_machine'
    ),
    'doc/opencv-doc/examples': (
        'aero1 aloeL apple board box_in_scene building fruits home left leuvenA licenseplate_motion orange plant '
        'rubberwhale1 scenetext02 scenetext03 scenetext04 scenetext05 scenetext06 smarties stuff sudoku'
    ),
}
THINGS = ('food', 'hobbies', 'household', 'medical', 'plants', 'sports', 'town', 'vehicles')
# Drawings, and what lies between an animal and a thing.
_UNCLEAR = {'cartoon', 'toys', 'shellfish', 'rubberduck.png', 'hedgehog.png', 'echidna.png'}
# How many photos of each kind are added.
ONLY_THINGS, WITH_AN_ANIMAL, BESIDE_A_REAL_ONE, OF_EACH_SCENE = 300, 200, 200, 3
SIDE = 512
rng = np.random.default_rng(0)


def stamps_in(root: Path, *kinds: str) -> list[np.ndarray]:
    paths = sorted(path for kind in kinds for path in (root / 'tuxpaint/stamps' / kind).rglob('*.png'))
    stamps = (
        cv2.imread(str(path), cv2.IMREAD_UNCHANGED) for path in paths if _UNCLEAR.isdisjoint(path.parts)
    )
    return [cv2.cvtColor(stamp, cv2.COLOR_BGRA2RGBA) for stamp in stamps if stamp.shape[2:] == (4,)]


def scenes_in(root: Path) -> list[np.ndarray]:
    found = [(root / folder, name) for folder, names in SCENES.items() for name in names.split()]
    return [read_image(min(folder.rglob(f'{name}.[jp][pn]g'))) for folder, name in found]


def one_of(items: Sequence):
    return items[rng.integers(len(items))]


def part_of(image: np.ndarray, least: float) -> tuple[slice, slice]:
    sides = (rng.uniform(least, 1, 2) * image.shape[:2]).astype(int)
    top, left = rng.integers(image.shape[:2] - sides + 1)
    return np.s_[top : top + sides[0], left : left + sides[1]]


def resized(image: np.ndarray, longest: float) -> np.ndarray:
    scale = longest / max(image.shape)
    size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)


def background(scenes: Sequence[np.ndarray], pairs: Sequence[Pair]) -> np.ndarray:
    """A part of a scene, or an empty part of a training photo."""
    if rng.random() < 0.35:
        return resized((scene := one_of(scenes))[part_of(scene, 0.6)], SIDE)
    while True:
        truth = read_truth(pair := one_of(pairs))
        for part in (part_of(truth, 0.4) for _ in range(20)):
            if not truth[part].any():
                return resized(read_image(pair.image)[part], SIDE)


def paste(photo: np.ndarray, stamp: np.ndarray, behind: np.ndarray | None = None) -> np.ndarray:
    """In place, tinted towards its surroundings. Returns where it is."""
    share = np.exp(rng.uniform(np.log(0.1), np.log(0.95)))
    stamp = resized(stamp[:, :: one_of((1, -1))], share * min(photo.shape[:2])).astype(np.float32)
    top, left = rng.integers(np.subtract(photo.shape[:2], stamp.shape[:2]) + 1)
    place = np.s_[top : top + stamp.shape[0], left : left + stamp.shape[1]]
    colours, opacity = stamp[..., :3], cv2.GaussianBlur(stamp[..., 3] / 255, (0, 0), 0.6)[..., None]
    own = (colours * opacity).sum((0, 1)) / (opacity.sum() + 1e-3)
    colours = colours * ((photo[place].mean((0, 1)) + 20) / (own + 20)) ** rng.uniform(0.2, 0.9)
    if behind is not None:
        opacity[behind[place]] = 0
    photo[place] = (opacity * colours + (1 - opacity) * photo[place]).clip(0, 255)
    mask = np.zeros(photo.shape[:2], bool)
    mask[place] = opacity[..., 0] > 0.5
    return mask


def write_pair(folder: Path, name: str, photo: np.ndarray, mask: np.ndarray | None = None) -> None:
    write_image(folder / f'images/{name}.jpg', photo)
    write_image(folder / f'masks/{name}.png', np.zeros(photo.shape[:2], bool) if mask is None else mask)


def copy_pairs(pairs: Sequence[Pair], folder: Path) -> None:
    for pair in pairs:
        for part, path in (('images', pair.image), ('masks', pair.masks[0])):
            (folder / part).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / part / path.name)


def add_distractions(root: Path, pairs: Sequence[Pair], folder: Path) -> None:
    scenes, things, animals = scenes_in(root), stamps_in(root, *THINGS), stamps_in(root, 'animals')
    for index, scene in enumerate(scenes * OF_EACH_SCENE):
        write_pair(folder, f'scene{index}', resized(scene[part_of(scene, 0.7)], SIDE))
    for index in range(ONLY_THINGS + WITH_AN_ANIMAL):
        photo, has_animal = background(scenes, pairs), index >= ONLY_THINGS
        for _ in range(rng.integers(1, 4) - has_animal):
            paste(photo, one_of(things))
        write_pair(folder, f'pasted{index}', photo, paste(photo, one_of(animals)) if has_animal else None)
    for index in rng.choice(len(pairs), BESIDE_A_REAL_ONE, replace=False):
        photo, truth = read_image(pairs[index].image).copy(), read_truth(pairs[index]) > 0
        paste(photo, one_of(things), behind=truth)
        write_pair(folder, f'beside{index}', photo, truth)


def lay_out(cod: Path, debian: Path, out: Path) -> None:
    out.mkdir(parents=True)
    source = DataFolder(cod, 'cod')
    train, val = (
        all_pairs(sets_of(source, split, VAL_FRACTION, 0, VAL_AT_LEAST)) for split in ('train', 'val')
    )
    copy_pairs(train, out / 'train')
    copy_pairs(val, out / 'val')
    for name, pairs in source.sets('test').items():
        copy_pairs(pairs, out / 'test' / name)
    add_distractions(debian / 'usr/share', train, out / 'train')


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for argument in ('cod', 'debian', 'out'):
        parser.add_argument(argument, type=Path, metavar=argument.upper())
    lay_out(**vars(parser.parse_args()))
