"""Measure the fast path against the same model in plain fp32, on all that this machine has."""

import argparse
import importlib.util
import json
import tempfile
from pathlib import Path

import torch
import workloads as work

from mmcos.nn.fast import cpu_has_bf16

# Config, options, and the paper's parameters (M) and GMAC.
MODELS = {
    'drrnet': ('drrnet_pvtv2_cod10k', {}, 89.11, 113.51),
    'nun': ('nun_pvtv2_cod10k', {}, 65.67, 70.59),
    'nun-one-pass': ('nun_pvtv2_cod10k', {'model.encode_stages': [1]}, 65.67, 70.59),
}
# Model, batch, target speed-up, and the milliseconds that also meet the row on an H100.
GPU_INFERENCE = {
    'drrnet-gpu': ('drrnet', 1, 10, 5.8),
    'drrnet-gpu-batch32': ('drrnet', 32, 5, 38),
    'nun-gpu': ('nun', 1, 5, 20),
    'nun-one-pass-gpu': ('nun-one-pass', 1, 5, 8),
}
# Model, target speed-up, and GiB allowed.
GPU_TRAINING = {'drrnet-gpu-train': ('drrnet', 4, 10), 'nun-gpu-train': ('nun', 3, 24)}


class Report:
    def __init__(self, only):
        self.only, self.ratios = only, []

    def wants(self, name, lacks=None):
        if self.only and not any(part in name for part in self.only):
            return False
        if lacks:
            print(f'{name:26} skipped: {lacks}')
        torch.compiler.reset()
        return not lacks

    def ratio(self, name, baseline, ours, target, note=''):
        self.ratios.append(
            dict(name=name, baseline=baseline, ours=ours, speedup=baseline / ours, target=target)
        )
        print(
            f'{name:26} {baseline:.1f} ms to {ours:.1f} ms: {baseline / ours:.2f}x (target {target}x{note})'
        )

    def figure(self, name, text):
        print(f'{name:26} {text}')


def measure(report, folder, own_photos):
    photos = work.write_photos(folder / 'photos', 2000 if work.GPU else 200)
    photo, no_gpu = photos / 'images/0.jpg', None if work.GPU else 'no CUDA device'
    for name, (config, options, *paper) in MODELS.items():
        parameters, gmac = work.write_model(config, folder / f'{name}.pth', options)
        report.figure(
            name, f'{parameters:.2f} M parameters, {gmac:.1f} GMAC (the paper: {paper[0]}, {paper[1]})'
        )

    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    for model in ('drrnet', 'nun'):
        if report.wants(name := f'{model}-cpu'):
            times = work.inference_ms(folder / f'{model}.pth', photo, 1, 'cpu', True)
            report.ratio(name, *times, 2 if cpu_has_bf16() else 1.3)
    torch.set_num_threads(threads)

    for name, (model, batch, target, limit) in GPU_INFERENCE.items():
        if report.wants(name, no_gpu):
            times = work.inference_ms(folder / f'{model}.pth', photo, batch, 'cuda', 'compile')
            report.ratio(name, *times, target, f', or {limit} ms on an H100')
    for name, (model, target, limit) in GPU_TRAINING.items():
        if report.wants(name, no_gpu):
            plain, _, _ = work.training(MODELS[model][0], photos, folder / 'run', False)
            torch.cuda.empty_cache()
            fast, share, memory = work.training(MODELS[model][0], photos, folder / 'run', 'compile')
            report.ratio(name, plain, fast, target, f' in {limit} GiB; used {memory:.1f} GiB')
            report.figure(f'{name}-epoch', f'{share:.0%} of the model-only rate (target 80%)')
    no_mamba = None if importlib.util.find_spec('mamba_ssm') else 'mamba-ssm is not installed'
    if report.wants('scan-gpu', no_gpu or no_mamba):
        report.ratio('scan-gpu', *work.scan_ms(), 1)

    if not work.GPU and report.wants('epoch'):
        _, share, _ = work.training('nun_r18_polyp-quick', photos, folder / 'run', True)
        report.figure('epoch', f'{share:.0%} of the model-only rate, with nun_r18_polyp-quick (target 80%)')
    if report.wants('pipeline'):
        report.figure(
            'pipeline', f'{work.pipeline_rate(own_photos or photos):.0f} images/s on one core (target 80)'
        )
    if report.wants('predict'):
        count = 2000 if work.GPU else 48
        share = work.predict_share(folder / 'drrnet.pth', photos, folder / 'maps', count)
        report.figure(
            'predict', f'{share:.0%} of the model-only rate over {count} photos, DRRNet (target 80%)'
        )
    for model in ('drrnet', 'nun'):
        if report.wants(name := f'ten-photos-{model}'):
            seconds = work.ten_photos_seconds(folder / f'{model}.pth', photos, folder / name)
            report.figure(name, f"{seconds:.1f} s from the command's start (target 10)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--json', type=Path, metavar='FILE', help='write the ratio rows, with times in ms')
    parser.add_argument('--only', nargs='+', metavar='WORD', help='the rows whose names hold one of these')
    parser.add_argument(
        '--photos', type=Path, metavar='DIR', help='real images and masks for the pipeline row'
    )
    args = parser.parse_args()
    device = torch.cuda.get_device_name() if work.GPU else 'no GPU'
    print(f'torch {torch.__version__}, {device}, CPU {"with" if cpu_has_bf16() else "without"} bf16')
    report = Report(args.only)
    with tempfile.TemporaryDirectory() as folder:
        measure(report, Path(folder), args.photos)
    if args.json:
        args.json.write_text(json.dumps(report.ratios, indent=2) + '\n')


if __name__ == '__main__':
    main()
