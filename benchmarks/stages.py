"""What each of NUN's stages adds under degradation, and how well it picks its best restoration."""

import argparse
from collections import defaultdict

import numpy as np
import torch
from mmcos.probability import to_bytes
from mmengine.dataset import pseudo_collate
from torch.utils.data import DataLoader

import mmcos
from mmcos.apis.robustness import degraded_dataset
from mmcos.models.segmentors.nun_objective import true_errors
from mmcos.nn.layers import resize
from mmcos.nn.nun.blocks import pack
from mmcos.nn.nun.quality import rank
from mmcos.reports.text import markdown_table
from mmcos.scoring.measures import score_image

COLUMNS = ('dice', 'chosen is best', 'last is best', 'PSNR of chosen', 'PSNR of last', 'PSNR of best')


@torch.no_grad()
def measure(model, dataset):
    """For each stage, a list of per-image values under each of `COLUMNS`."""
    stages = defaultdict(lambda: defaultdict(list))
    for batch in DataLoader(dataset, batch_size=8, collate_fn=pseudo_collate):
        inputs, samples = model.data_preprocessor(batch).values()
        result, clean = model.unfold(inputs), pack(model.clean_images(inputs, samples))
        for stage, (logits, iterates, scores) in enumerate(
            zip(result.logits, result.iterates, result.scores), 1
        ):
            psnr = -10 * true_errors([iterate.clamp(0, 1) for iterate in iterates], clean).log10()
            for sample, logit, levels, chosen in zip(samples, logits, psnr.tolist(), rank(scores).argmin(1)):
                truth = sample.gt_sem_seg.data[0].bool().cpu().numpy()
                dice = score_image(to_bytes(resize(logit[None], truth.shape)[0, 0].sigmoid()), truth).values[
                    'dice'
                ]
                best = max(levels)
                row = (dice, levels[chosen] == best, levels[-1] == best, levels[chosen], levels[-1], best)
                for column, value in zip(COLUMNS, row):
                    stages[stage][column].append(value)
    return stages


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('checkpoint')
    parser.add_argument('--data-root', required=True)
    parser.add_argument('--task', default='polyp')
    parser.add_argument('--split', choices=('val', 'test'), default='val')
    parser.add_argument('--degradation', default='combined')
    args = parser.parse_args()
    predictor = mmcos.load(args.checkpoint, fast=False)
    dataset = degraded_dataset(
        predictor, args.data_root, args.task, args.split, preset=args.degradation, seed=0
    )
    stages = measure(predictor.model, dataset)
    rows = ([str(stage), *(f'{np.mean(values[c]):.3f}' for c in COLUMNS)] for stage, values in stages.items())
    print(markdown_table(['stage', *COLUMNS], rows))


if __name__ == '__main__':
    main()
