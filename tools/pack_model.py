"""Pack a trained checkpoint as a built-in model: what was trained, without the frozen backbone."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import save_file

from mmcos.apis.run_config import load_config
from mmcos.checkpoints.builtin import frozen_backbone
from mmcos.checkpoints.format import read_checkpoint, record_of
from mmcos.checkpoints.record import describe
from mmcos.fetching import fetch_weights
from mmcos.files import file_sha256
from mmcos.folders import DataFolder, all_pairs, fingerprints


def pack(
    model: Path,
    out: Path,
    data: Sequence[Path] = (),
    average_with: Path | None = None,
    config: str | None = None,
) -> None:
    checkpoint = read_checkpoint(model)
    record, weights = record_of(checkpoint), checkpoint['state_dict']
    if config:
        record.update(describe(load_config(config)))
    record['config'] = {key: record['config'][key] for key in ('model', 'test_dataloader')}
    name = record['config']['model']['backbone']['model_name']
    record['backbone'] = dict(name=name, sha256=file_sha256(fetch_weights(f'timm/{name}')))
    for key, published in frozen_backbone(record['backbone'], model).items():
        if not torch.equal(weights.pop(key), published):
            raise SystemExit(f'{model} has trained {key}, so the published backbone cannot stand in for it.')
    if average_with:
        other = read_checkpoint(average_with, whole=False)['state_dict']
        weights = {key: ((value + other[key]) / 2).to(value.dtype) for key, value in weights.items()}
    if folders := list(map(DataFolder, data)):
        for key, split in (('trained_on', 'train'), ('validated_on', 'val')):
            pairs = [pair for folder in folders for pair in all_pairs(folder.sets(split))]
            record[key] = sorted(set(fingerprints(pairs)))
    # Kernels take nearly all the room, and need no more precision. A norm's statistics do.
    weights = {
        key: (value.half() if value.ndim > 1 else value).contiguous() for key, value in weights.items()
    }
    meta = {key: checkpoint['meta'][key] for key in ('mmcos', 'dataset_meta')}
    save_file(weights, out, dict(meta=json.dumps(meta)))


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('model', type=Path, metavar='MODEL', help="a run's model.pth")
    parser.add_argument('out', type=Path, metavar='OUT', help='a .safetensors file')
    parser.add_argument(
        '--data',
        type=Path,
        nargs='+',
        default=(),
        metavar='DIR',
        help="every dataset that made the model, to be fingerprinted anew (default: keep the checkpoint's record)",
    )
    parser.add_argument(
        '--average-with',
        type=Path,
        metavar='START',
        help='the model that the run began from: halfway between the two, less is forgotten',
    )
    parser.add_argument('--config', help="the model and size to use it with (default: the run's own)")
    pack(**vars(parser.parse_args()))
