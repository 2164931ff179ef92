"""How start-up grows with a dataset, and what one image costs.

python benchmarks/data_scale.py [--pairs 5000 40000] [--photos DIR]

Times are CPU time on one thread, with the files in the page cache.
"""

import argparse
import io
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmcos.folders import DataFolder, all_pairs, check_split, divide
from mmcos.imaging.degradations import LEVELS, PRESETS, degrade, rng_for
from mmcos.imaging.masks import read_mask
from mmcos.imaging.reading import read_image
from mmcos.imaging.synthetic import camouflage_pair

SIZE = (352, 352)


def write_pairs(root: Path, count: int) -> None:
    """Frames of one fixed camera, which differ only in their noise. That is the hardest case for finding copies."""
    random, png = np.random.default_rng(0), io.BytesIO()
    image, mask = camouflage_pair(96, random)
    Image.fromarray(mask).convert('L').save(png, 'PNG')
    (root / 'images').mkdir()
    (root / 'masks').mkdir()
    for index in range(count):
        frame = (image + random.integers(-8, 9, (96, 96, 1))).clip(0, 255).astype(np.uint8)
        Image.fromarray(frame).save(root / 'images' / f'{index}.jpg', quality=90)
        (root / 'masks' / f'{index}.png').write_bytes(png.getvalue())


def start_up(root: Path) -> str:
    times = [time.process_time()]
    data = DataFolder(root)
    times.append(time.process_time())
    check_split(data, 'train')
    times.append(time.process_time())
    held = len(all_pairs(divide(data).val))
    times.append(time.process_time())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return ' | '.join([*(f'{step:.2f} s' for step in np.diff(times)), f'{held:,}', f'{peak:.0f} MiB'])


def milliseconds(work: Callable[[object], object], items: Sequence[object]) -> float:
    """Per item, in the best of five passes."""
    passes = []
    for _ in range(5):
        start = time.process_time()
        for item in items:
            work(item)
        passes.append(time.process_time() - start)
    return 1000 * min(passes) / len(items)


def per_image(root: Path) -> None:
    pairs = all_pairs(DataFolder(root).sets('train'))[:100]
    print('\n| Step | Time |\n|---|---|')
    print(f'| Image, whole | {milliseconds(lambda pair: read_image(pair.image), pairs):.1f} ms |')
    print(f'| Image, for 352 px | {milliseconds(lambda pair: read_image(pair.image, SIZE), pairs):.1f} ms |')
    print(f'| Mask | {milliseconds(lambda pair: read_mask(pair.masks[0], pair.image), pairs):.1f} ms |')

    images = [(p.name, cv2.resize(read_image(p.image), SIZE, interpolation=cv2.INTER_AREA)) for p in pairs]
    print(f'\n| Preset | {" | ".join(LEVELS)} | Time |\n|---|---|---|---|---|')
    for preset in PRESETS:

        def run(item: tuple[str, np.ndarray], level: str = 'medium', preset: str = preset) -> np.ndarray:
            return degrade(item[1], preset, level, rng_for(item[0], 0))

        scores = [np.mean([cv2.PSNR(item[1], run(item, level)) for item in images]) for level in LEVELS]
        cells = ' | '.join(f'{score:.1f} dB' for score in scores)
        print(f'| `{preset}` | {cells} | {milliseconds(run, images):.1f} ms |')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--pairs', type=int, nargs='*', default=[5000, 10000, 40000], help='set sizes to try')
    parser.add_argument('--photos', type=Path, metavar='DIR', help='a real set, for the cost of one image')
    args = parser.parse_args()
    cv2.setNumThreads(0)
    if args.pairs:
        print('| Pairs | Pairing | Check before training | Copies and split | Held out | Peak memory |')
        print('|---' * 6 + '|')
    for count in args.pairs:
        # A fresh process for each size, so that each has its own peak.
        with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context('spawn').Pool(1) as pool:
            write_pairs(Path(folder), count)
            print(f'| {count:,} | {pool.apply(start_up, (Path(folder),))} |')
    if args.photos:
        per_image(args.photos)


if __name__ == '__main__':
    main()
