"""What linking does for clips whose every frame has a mask.

python benchmarks/tracks.py CLIPS [--model camouflage] [--thresholds 50 74]

CLIPS holds NAME.mp4 and NAME/00000.png onwards, as DAVIS gives them. Each clip is scored as it is, and with every
fifth frame blurred and a second of its empty background before and after. The network sees each frame once.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import mmcos
from mmcos.imaging.reading import read_map
from mmcos.imaging.video import read_video
from mmcos.inference.tracks import FrameResult, link

EMPTY_FRAMES = 12  # played forwards and backwards


def background(image, truth):
    """The wider side of a frame beside its object, mirrored to fill the frame."""
    columns = np.flatnonzero(truth.any(0))
    left, right, width = max(columns[0] - 20, 0), columns[-1] + 20, image.shape[1]
    side = image[:, :left] if left > width - right else image[:, right:]
    return np.pad(side, ((0, 0), (0, width - side.shape[1]), (0, 0)), 'symmetric')


def variants(clip, predictor):
    """By name, each frame's prediction and true mask."""
    images = [frame.pixels for frame in read_video(clip)]
    truths = [read_map(path) > 0 for path in sorted(clip.with_suffix('').glob('*.png'))]
    plain = list(zip(predictor(images), truths, strict=True))
    blurred = list(plain)
    blurred[4::5] = zip(predictor(cv2.blur(image, (41, 41)) for image in images[4::5]), truths[4::5])
    before, after = (
        [(one, np.zeros_like(truths[0])) for one in predictor(map(background, images[ends], truths[ends]))]
        for ends in (slice(EMPTY_FRAMES), slice(-EMPTY_FRAMES, None))
    )
    return {'as it is': plain, 'blurred and padded': before + before[::-1] + blurred + after + after[::-1]}


def score(frames, threshold, step):
    decided = [replace(prediction, threshold=threshold or prediction.threshold) for prediction, _ in frames]
    truths = [truth for _, truth in frames]
    linked = list(
        link(
            FrameResult(n, n * step, step, one.size, one.score, one.objects) for n, one in enumerate(decided)
        )
    )
    shown = [n for n, truth in enumerate(truths) if truth.any()]
    alone, together = (
        np.mean([(results[n].mask & truths[n]).sum() / (results[n].mask | truths[n]).sum() for n in shown])
        for results in (decided, linked)
    )
    times, on_object = defaultdict(list), defaultdict(int)
    for frame, truth in zip(linked, truths):
        for one in frame.objects:
            times[one.track].append(frame.time)
            on_object[one.track] += (one.mask & truth[one.window]).sum()
    own = times[max(on_object, key=on_object.get)]
    errors = f'{own[0] - shown[0] * step:+.2f} s | {own[-1] - shown[-1] * step:+.2f} s'
    return f'{decided[0].threshold:g} | {len(times)} | {errors} | {alone:.4f} | {together:.4f}'


def report(clips, predictor, thresholds):
    print(
        '| Clip | Threshold | Events | Start | End | IoU, frames alone | IoU, linked |\n|---'
        + 6 * '|--:'
        + '|'
    )
    for clip in sorted(clips.glob('*.mp4')):
        step = float(next(read_video(clip)).duration)
        for name, frames in variants(clip, predictor).items():
            for threshold in thresholds:
                print(f'| {clip.stem}, {name} | {score(frames, threshold, step)} |', flush=True)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument('clips', type=Path)
    parser.add_argument('--model', default='camouflage')
    parser.add_argument(
        '--thresholds', type=float, nargs='+', default=[None], help="default: the model's own"
    )
    args = parser.parse_args()
    report(args.clips, mmcos.load(args.model), args.thresholds)
