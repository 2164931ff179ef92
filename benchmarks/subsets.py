"""Write the derived sets of docs/results.md: 30 pairs, a mosaic of cracks, one hospital's polyps, and night photos."""

import argparse
import shutil
from itertools import cycle
from pathlib import Path

import numpy as np

from mmcos.folders import DataFolder, all_pairs, read_truth
from mmcos.imaging.reading import read_image
from mmcos.imaging.writing import write_image

HEIGHT, WIDTH = 4000, 6000
# Neighbouring frames often show one polyp, so training takes runs of them, and those beside a run are not used.
RUN, EVERY, GAP = 12, 42, 4
NIGHT = 70  # the camera trap's photos have a mean level under 65 or over 75


def write_thirty(source, target):
    pairs = all_pairs(DataFolder(source).sets('train'))
    for index in np.random.default_rng(0).choice(len(pairs), 30, replace=False):
        for folder, path in (('Imgs', pairs[index].image), ('GT', pairs[index].masks[0])):
            (target / 'TrainDataset' / folder).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target / 'TrainDataset' / folder / path.name)
    if not (target / 'TestDataset').exists():
        (target / 'TestDataset').symlink_to(source.resolve() / 'TestDataset')


def write_mosaic(source, target):
    pairs = all_pairs(DataFolder(source).sets('test'))
    for folder, pieces in (
        ('images', [read_image(p.image) for p in pairs]),
        ('masks', list(map(read_truth, pairs))),
    ):
        (height, width), pieces = pieces[0].shape[:2], cycle(pieces)
        rows = [np.hstack([next(pieces) for _ in range(0, WIDTH, width)]) for _ in range(0, HEIGHT, height)]
        write_image(
            target / 'test' / folder / 'mosaic.png', np.ascontiguousarray(np.vstack(rows)[:HEIGHT, :WIDTH])
        )


def write_centre(source, target):
    pairs = [pair for pair in all_pairs(DataFolder(source).sets('test')) if pair.name.startswith('centre5')]
    for index, pair in enumerate(sorted(pairs, key=lambda pair: pair.name)):
        split = (
            'train' if index % EVERY < RUN else 'test' if RUN + GAP <= index % EVERY < EVERY - GAP else None
        )
        for folder, path in (('images', pair.image), ('masks', pair.masks[0])) if split else ():
            (target / split / folder).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target / split / folder / path.name)


def write_night(source, target):
    for photo in source.glob('*/*/*.jpg'):
        if read_image(photo).mean() < NIGHT:
            (copy := target / photo.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(photo, copy)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data', type=Path, help='the folder that holds cod, cracks, polypgen and camera-trap')
    parser.add_argument('out', type=Path)
    args = parser.parse_args()
    write_thirty(args.data / 'cod', args.out / 'cod-30')
    write_mosaic(args.data / 'cracks', args.out / 'mosaic')
    write_centre(args.data / 'polypgen', args.out / 'centre5')
    write_night(args.data / 'camera-trap', args.out / 'night')
