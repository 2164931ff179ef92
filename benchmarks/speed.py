"""Time the default and the compiled path against `--no-fast`, and torch against onnxruntime, in one run."""

import argparse
import importlib.util
import json
import tempfile
from pathlib import Path

import torch
import workloads as work

import mmcos
from mmcos.apis.export import export
from mmcos.nn.fast import cpu_has_bf16

# Config, options, and the paper's parameters (M) and GMAC.
MODELS = {
    'drrnet': ('drrnet_pvtv2_cod10k', {}, 89.11, 113.51),
    'nun': ('nun_pvtv2_cod10k', {}, 65.67, 70.59),
    'quick': ('baseline_dinov2-s_custom-quick', {}, None, None),
    'nun-one-pass': ('nun_pvtv2_cod10k', {'model.encode_stages': [1]}, 65.67, 70.59),
}
# The model that runs in plain fp32 beside it, and the target ratio on a CPU without bf16.
BUILT_IN = {
    'camouflage-default': ('camouflage', 1.7),
    'camouflage-int8': ('camouflage', None),
    'camouflage-degraded-default': ('camouflage-degraded', 1.7),
    'polyp-default': ('polyp', 1.7),
    'camouflage-fast-default': ('camouflage', 6),
    'camouflage-fast-int8': ('drrnet', 8),
    'polyp-fast-default': ('polyp', None),
    'polyp-fast-int8': ('polyp', 8),
}
# The recipe that trains in plain fp32, and the one that `mmcos train` chooses.
CPU_TRAINING = {
    'train-default': ('drrnet_dinov2-s_custom-quick', 'baseline_dinov2-s_custom-quick'),
    'train-tiled': ('baseline_dinov2-s_custom-tiled-quick',) * 2,
}
# Model, batch, and the target ratios of the default and the compiled path, on an H200.
GPU_INFERENCE = {
    'drrnet-gpu': ('drrnet', 1, 5, 8),
    'drrnet-gpu-batch32': ('drrnet', 32, 2.9, 5.5),
    'nun-gpu': ('nun', 1, 5, 9),
}
GPU_TRAINING = {'drrnet-gpu-train': ('drrnet', 2.4, 3.8), 'nun-gpu-train': ('nun', 3, 4)}
NO_GPU = None if work.GPU else 'no CUDA device'


class Report:
    def __init__(self, only, folder):
        self.only, self.folder, self.ratios = only, folder, []
        self.photos = work.write_photos(folder / 'photos', 2000 if work.GPU else 200)
        self.photo = self.photos / 'images/0.jpg'

    def wants(self, name, lacks=None):
        if self.only and not any(part in name for part in self.only):
            return False
        if lacks:
            self.figure(name, f'skipped: {lacks}')
        torch.compiler.reset()
        return not lacks

    def model(self, name):
        """A checkpoint of random weights."""
        config, options, *paper = MODELS[name]
        if not (path := self.folder / f'{name}.pth').exists():
            parameters, gmac = work.write_model(config, path, options)
            published = f' (the paper: {paper[0]}, {paper[1]})' if paper[0] else ''
            self.figure(name, f'{parameters:.2f} M parameters, {gmac:.1f} GMAC{published}')
        return path

    def ratio(self, name, baseline, ours, target=None, note=''):
        self.ratios.append(
            dict(name=name, baseline=baseline, ours=ours, speedup=baseline / ours, target=target)
        )
        aim = f' (target {target}x)' if target else ''
        self.figure(name, f'{baseline:.1f} ms to {ours:.1f} ms: {baseline / ours:.2f}x{aim}{note}')

    def figure(self, name, text):
        print(f'{name:36} {text}', flush=True)


def cpu_rows(report):
    if report.wants('sizes'):
        report.model('nun-one-pass')
    for model in ('drrnet', 'nun'):
        if report.wants(name := f'{model}-cpu'):
            predictors = [mmcos.load(report.model(model), 'cpu', fast) for fast in (False, True)]
            report.ratio(name, *work.inference_ms(predictors, report.photo), 2.7 if cpu_has_bf16() else 1.3)
    if report.wants('quick-cpu'):
        predictors = [mmcos.load(report.model('quick'), 'cpu', fast) for fast in (False, True)]
        report.ratio('quick-cpu', *work.inference_ms(predictors, report.photo))
    for name, (before, now) in CPU_TRAINING.items():
        if report.wants(name):
            runs = (before, False), (now, True)
            times = (work.training(*run, report.photos, report.folder / 'run', (3, 8))[0] for run in runs)
            report.ratio(name, *times, 1.5)


def built_in_rows(report, photos, keep):
    """One pass for each photo, with its reading and writing, through each interface."""
    jobs, plain = work.Jobs(photos, report.folder / 'jobs'), {}
    for name, (baseline, target) in BUILT_IN.items():
        if not report.wants(name):
            continue
        model = name.removesuffix('-int8').removesuffix('-default')
        if name.endswith('-int8'):
            if not (path := (keep or report.folder) / f'{name}.onnx').exists():
                export(model, path, int8=True)
            model = path
        if baseline not in plain:
            plain[baseline] = jobs.ms(report.model(baseline) if baseline in MODELS else baseline, False, 4)
        for interface, ours in jobs.ms(model, True, 16 if 'fast' in name else 4).items():
            report.ratio(f'{name}, {interface}', plain[baseline][interface], ours, target, f' of {baseline}')


def gpu_rows(report):
    for name, (model, batch, *targets) in GPU_INFERENCE.items():
        if report.wants(name, NO_GPU):
            plain, *others = (
                work.inference_ms([mmcos.load(report.model(model), 'cuda', fast)], report.photo, batch)[0]
                for fast in (False, True, 'compile')
            )
            for kind, ours, target in zip(('', '-compiled'), others, targets):
                report.ratio(name + kind, plain, ours, target)
    if report.wants('camouflage-gpu', NO_GPU):
        predictors = [mmcos.load('camouflage', 'cuda', fast, second_look=False) for fast in (False, True)]
        report.ratio('camouflage-gpu', *work.inference_ms(predictors, report.photo), note=' (target 6 ms)')
    for name, (model, *targets) in GPU_TRAINING.items():
        if report.wants(name, NO_GPU):
            (plain, _), *others = (
                work.training(MODELS[model][0], fast, report.photos, report.folder / 'run')
                for fast in (False, True, 'compile')
            )
            for kind, (ours, memory), target in zip(('', '-compiled'), others, targets):
                report.ratio(name + kind, plain, ours, target, f', in {memory:.1f} GiB')
    no_mamba = None if importlib.util.find_spec('mamba_ssm') else 'mamba-ssm is not installed'
    if report.wants('scan-gpu', NO_GPU or no_mamba):
        report.ratio('scan-gpu', *work.scan_ms(), 1)


def command_rows(report, own_photos):
    if report.wants('pipeline'):
        report.figure(
            'pipeline', f'{work.pipeline_rate(own_photos or report.photos):.0f} images/s on one core'
        )
    if report.wants('predict'):
        count = 2000 if work.GPU else 32
        share = work.predict_share(report.model('drrnet'), report.photos, report.folder / 'maps', count)
        report.figure('predict', f'{share:.0%} of the model-only rate over {count} photos, with DRRNet')
    if report.wants('ten-photos'):
        export(report.model('quick'), report.folder / 'quick.onnx')
        seconds = (
            work.ten_photos_seconds(report.folder / f'quick.{kind}', report.photos, report.folder / kind)
            for kind in ('pth', 'onnx')
        )
        report.ratio('ten-photos-onnx', *(1000 * taken for taken in seconds), note=' (target 2 s)')


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--json', type=Path, metavar='FILE', help='write the ratio rows, with times in ms')
    parser.add_argument('--only', nargs='+', metavar='WORD', help='the rows whose names hold one of these')
    parser.add_argument(
        '--photos', type=Path, metavar='DIR', help='real images/ and masks/, in place of generated ones'
    )
    parser.add_argument(
        '--keep', type=Path, metavar='DIR', help='keep the exported files here, for the next run'
    )
    args = parser.parse_args()
    device = torch.cuda.get_device_name() if work.GPU else 'no GPU'
    cpu = f'{torch.get_num_threads()} threads of a CPU {"with" if cpu_has_bf16() else "without"} bf16'
    print(f'torch {torch.__version__}, {device}, {cpu}')
    with tempfile.TemporaryDirectory() as folder:
        report = Report(args.only, Path(folder))
        cpu_rows(report)
        built_in_rows(report, (args.photos or report.photos) / 'images', args.keep)
        gpu_rows(report)
        command_rows(report, args.photos)
    if args.json:
        args.json.write_text(json.dumps(report.ratios, indent=2) + '\n', encoding='utf-8')


if __name__ == '__main__':
    main()
