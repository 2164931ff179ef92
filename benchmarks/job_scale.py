"""What `mmcos predict` costs beside its network.

python benchmarks/job_scale.py rerun [--photos 2000 20000]
python benchmarks/job_scale.py overlap MODEL [--photos 24] [--source DIR]

`rerun` uses small photos and a stand-in for the network, and each run is a process of its own. `overlap` compares the
time for a folder of 12-megapixel JPEGs with the network's time for as many photos. Its wall times need an idle machine.
"""

import argparse
import io
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import mmcos
from mmcos.apis.predict import Wanted, predict
from mmcos.folders.walking import list_images
from mmcos.imaging.reading import read_image
from mmcos.imaging.resizing import resize_photo
from mmcos.imaging.synthetic import camouflage_pair
from mmcos.inference import Maps, ModelInfo, Predictor


class StandIn:
    """Bright pixels are objects."""

    info, batch_size = ModelInfo((96, 96)), 8

    def fit(self, photo):
        return resize_photo(photo, self.info.size)

    def run(self, images, restore, stages):
        return Maps((images[..., 1:2].astype(np.float32) - 128) / 16)


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return np.array([time.perf_counter() - wall, time.process_time() - cpu])


def stand_in_job(root):
    predict(__file__, [root / 'card'], root / 'out', Wanted(tables=True), load=lambda: Predictor(StandIn()))
    return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def rerun(counts):
    """Every other photo holds an object, and each folder has a thousand of the same names."""
    shape = camouflage_pair(96, np.random.default_rng(0))[1] > 0
    jpegs = [io.BytesIO(), io.BytesIO()]
    for jpeg, level in zip(jpegs, (30, 220)):
        Image.fromarray(np.where(shape, level, 60).astype(np.uint8)).convert('RGB').save(jpeg, 'JPEG')
    print('| Photos | Run | CPU seconds, with the start of Python | Peak MB |\n|--:|---|--:|--:|')
    for count in counts:
        with tempfile.TemporaryDirectory() as root:
            for index in range(count):
                path = Path(root, f'card/site{index // 1000}/IMG_{index % 1000:04}.JPG')
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(jpegs[index % 2].getvalue() + b'%08d' % index)
            for run in ('first', 'again'):
                with ProcessPoolExecutor(1, multiprocessing.get_context('spawn')) as process:
                    seconds, peak = process.submit(stand_in_job, Path(root)).result()
                print(f'| {count:,} | {run} | {seconds:.1f} | {peak:.0f} |', flush=True)


def overlap(model, count, source):
    predictor, rng = mmcos.load(model), np.random.default_rng(0)
    small = (
        map(read_image, list_images(source)[:count])
        if source
        else (camouflage_pair(512, rng)[0] for _ in range(count))
    )
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (root / 'card').mkdir()
        for index, photo in enumerate(small):
            grain = rng.integers(0, 12, (3000, 4000, 3), np.uint8)  # for files as large as a camera's
            Image.fromarray(cv2.add(cv2.resize(photo, (4000, 3000)), grain)).save(
                root / f'card/{index}.jpg', quality=92
            )
        prepared = [predictor.prepare(path) for path in list_images(root / 'card')]
        size = predictor.photos_at_once

        def network():
            for start in range(0, len(prepared), size):
                predictor.infer(prepared[start : start + size])

        predictor.infer(prepared[:size])
        alone = timed(network)
        print(
            f'The network takes {alone[0] / len(prepared):.3f} s a photo, and {alone[1] / len(prepared):.3f} s of CPU.'
        )
        print("| Writes | Wall time over the network's | CPU time over the network's |\n|---|--:|--:|")
        cases = {
            'tables': Wanted(pictures='none'),
            'maps': Wanted(),
            'maps, tables and overlays': Wanted(['overlay'], True),
        }
        for case, wanted in cases.items():
            wall, cpu = (
                timed(
                    partial(predict, __file__, [root / 'card'], root / case, wanted, load=lambda: predictor)
                )
                / alone
            )
            print(f'| {case} | {wall:.2f} | {cpu:.2f} |', flush=True)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = parser.add_subparsers(dest='part', required=True)
    parts.add_parser('rerun').add_argument('--photos', type=int, nargs='+', default=[2000, 20000])
    add = parts.add_parser('overlap').add_argument
    add('model')
    add('--photos', type=int, default=24)
    add('--source', type=Path, help='photos to enlarge (default: generated ones)')
    args = parser.parse_args()
    rerun(args.photos) if args.part == 'rerun' else overlap(args.model, args.photos, args.source)
