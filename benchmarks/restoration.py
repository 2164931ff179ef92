"""Score a model's restored photos at their own size, beside their inputs and a plain gain and gamma."""

import argparse
import time
from pathlib import Path

import numpy as np

import mmcos
from mmcos.folders.walking import list_images
from mmcos.imaging import read_image
from mmcos.scoring.restoration import psnr, ssim


def brightened(photo):
    return (255 * 1.2 * (photo * 0.2 / photo.mean()) ** (1 / 1.6)).clip(0, 255).round().astype(np.uint8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('model', metavar='MODEL')
    parser.add_argument('photos', type=Path, metavar='PHOTOS')
    parser.add_argument('--clean', type=Path, metavar='DIR', help='their counterparts (default: themselves)')
    parser.add_argument(
        '--half', type=int, choices=(0, 1), help='every other photo, from the first or second'
    )
    args = parser.parse_args()
    predictor, files = mmcos.load(args.model), sorted(list_images(args.photos))
    scores, seconds = {}, []
    for file in files if args.half is None else files[args.half :: 2]:
        photo, clean = read_image(file), read_image((args.clean or args.photos) / file.name)
        (prediction,), start = predictor.infer([predictor.prepare(photo)], restore=True), time.perf_counter()
        results = {'restored': prediction.restored}
        seconds.append((time.perf_counter() - start) / (photo.size / 3 / 12e6))
        if args.clean:
            results |= {'input': photo, 'gain and gamma': brightened(photo)}
        for name, result in results.items():
            scores.setdefault(name, []).append((psnr(result, clean), ssim(result, clean)))
    for name, values in scores.items():
        print('{:15} {:.1f} dB, SSIM {:.3f}'.format(name, *np.mean(values, 0)))
    print(
        f'{len(seconds)} photos. Bringing one to full size takes {np.median(seconds):.2f} s for 12 megapixels.'
    )


if __name__ == '__main__':
    main()
