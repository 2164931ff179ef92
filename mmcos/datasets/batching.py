"""Stacking a training batch in the loader's worker, so that three tensors travel and not three a sample."""

import torch
from mmengine.dataset import pseudo_collate


def stacked_collate(items: list[dict]) -> dict[str, object]:
    """uint8 `images` and `clean` (B,3,H,W) in RGB, and `labels` (B,H,W). Uneven images stay as mmengine has them."""
    samples = [item['data_samples'] for item in items]
    if len({item['inputs'].shape for item in items}) > 1 or items[0]['inputs'].dtype != torch.uint8:
        return pseudo_collate(items)
    images = torch.stack([item['inputs'] for item in items]).flip(1)
    clean = [
        sample.gt_clean.data if 'gt_clean' in sample else image for sample, image in zip(samples, images)
    ]
    return dict(
        images=images,
        labels=torch.cat([sample.gt_sem_seg.data for sample in samples]).to(torch.uint8),
        clean=torch.stack(clean),
        data_samples=[dict(img_path=sample.get('img_path')) for sample in samples],
    )
