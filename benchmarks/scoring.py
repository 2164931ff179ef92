"""How much faster mmcos scores than pysodmetrics: per core, and as a whole command.

    python benchmarks/scoring.py MASK_DIR [MASK_DIR ...] [--images N]

The masks are real, and each gets a generated prediction with noise in every pixel, which is the
slowest kind to decode. pysodmetrics computes S, E, F, weighted F and MAE; mmcos computes all it has.
"""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

Arrays = tuple[np.ndarray, np.ndarray]


def reference(pairs: Iterable[Arrays]) -> dict[str, float]:
    import py_sod_metrics as sod

    warnings.filterwarnings('ignore', 'This class will be removed')
    metrics = [sod.Smeasure(), sod.Emeasure(), sod.Fmeasure(), sod.WeightedFmeasure(), sod.MAE()]
    for prediction, mask in pairs:
        for metric in metrics:
            metric.step(prediction, mask)
    found = {key: value for metric in metrics for key, value in metric.get_results().items()}
    curves = {f'{letter}_mean': found[f'{letter}m']['curve'].mean() for letter in 'ef'}
    return {'s_measure': found['sm'], 'weighted_f': found['wfm'], 'mae': found['mae'], **curves}


def read_grey(path: Path) -> np.ndarray:
    """As users of pysodmetrics read their files."""
    return np.asarray(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))


def read_pairs(folder: Path) -> Iterable[Arrays]:
    for path in sorted((folder / 'masks').iterdir()):
        yield read_grey(folder / 'maps' / f'{path.stem}.png'), read_grey(path)


def make_set(masks: list[Path], images: int, folder: Path) -> None:
    """Repeat the masks to make up the number."""
    rng = np.random.default_rng(0)
    for name in ('masks', 'maps'):
        (folder / name).mkdir()
    for index in range(images):
        source = masks[index % len(masks)]
        shutil.copyfile(source, folder / 'masks' / f'{index:06}{source.suffix}')
        target = folder / 'maps' / f'{index:06}.png'
        if index >= len(masks):
            shutil.copyfile(target.with_stem(f'{index % len(masks):06}'), target)
            continue
        mask = read_grey(source)
        blurred = cv2.GaussianBlur(np.roll(mask, (4, -6), (0, 1)), (0, 0), 4)
        noisy = 25 + 0.8 * blurred + rng.normal(0, 20, mask.shape)
        cv2.imwrite(str(target), noisy.clip(0, 255).astype(np.uint8))


def per_core(pairs: list[Arrays]) -> None:
    from mmcos.scoring.measures import score_image

    cv2.setNumThreads(1)
    reference(pairs[:1])  # Imports it.
    theirs = ours = gap = 0.0
    for prediction, mask in pairs:
        start = time.thread_time()
        expected = reference([(prediction, mask)])
        middle = time.thread_time()
        values = score_image(prediction, mask > 128).values
        ours += time.thread_time() - middle
        theirs += middle - start
        gap = max(gap, *(abs(values[name] - expected[name]) for name in expected))
    show('measures, CPU ms an image', 1000 * theirs / len(pairs), 1000 * ours / len(pairs))
    print(f'  largest difference on an image: {gap:.0e}')


def whole_command(folder: Path) -> None:
    theirs = timed(__file__, '--reference', folder)
    ours = timed('-m', 'mmcos', 'eval', folder / 'maps', folder / 'masks')
    show('whole command, wall s', theirs[0], ours[0])
    show('whole command, CPU s', theirs[1], ours[1])


def timed(*arguments: str | Path) -> tuple[float, float]:
    before = os.times()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    _, _, user, system, wall = np.subtract(os.times(), before)
    return wall, user + system


def show(what: str, theirs: float, ours: float) -> None:
    print(f'  {what:<26} pysodmetrics {theirs:6.2f}   mmcos {ours:5.2f}   {theirs / ours:4.1f}x', flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument('folders', nargs='+', type=Path, metavar='MASK_DIR')
    parser.add_argument('--images', type=int, default=250, help='in the set (default: 250, as in CAMO)')
    parser.add_argument('--reference', action='store_true', help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.reference:
        print(json.dumps(reference(read_pairs(args.folders[0]))))
        return
    # Imported here, so that the reference command does not pay for it.
    from mmcos.folders.walking import list_images

    for source in args.folders:
        masks = list_images(source)
        with tempfile.TemporaryDirectory() as folder:
            make_set(masks, args.images, Path(folder))
            sample = list(itertools.islice(read_pairs(Path(folder)), min(len(masks), 100)))
            megapixels = np.mean([mask.size for _, mask in sample]) / 1e6
            print(f'{source}: {args.images} images of {megapixels:.2f} megapixels')
            per_core(sample)
            whole_command(Path(folder))


if __name__ == '__main__':
    main()
