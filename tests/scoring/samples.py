"""Generated masks and predictions, and pysodmetrics' scores for them."""

import warnings

import cv2
import numpy as np
import pytest


def blobs(rng, shape):
    """Smooth shapes that cover a part of the image."""
    field = cv2.resize(rng.random((5, 5), np.float32), shape[::-1], interpolation=cv2.INTER_CUBIC)
    return field >= np.quantile(field[::3, ::3], rng.uniform(0.6, 0.97))


def noisy(rng, mask, noise=25):
    """A blurred and shifted mask with noise in every pixel."""
    shifted = np.roll(mask, rng.integers(-2, 3, 2), (0, 1)).astype(np.float32)
    values = 25 + 200 * cv2.blur(shifted, (5, 5)) + noise * rng.standard_normal(mask.shape, np.float32)
    return values.clip(0, 255).astype(np.uint8)


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = values.astype(np.uint8) * 255 if values.dtype == bool else values
    path.write_bytes(cv2.imencode(path.suffix, pixels)[1])


def reference_scores(pairs):
    """A set's measures, and its precision, recall, F and E curves from threshold 0 up."""
    sod = pytest.importorskip('py_sod_metrics')
    with warnings.catch_warnings():
        warnings.simplefilter('ignore')
        swept = sod.FmeasureV2({'dice': sod.DICEHandler(True, False), 'iou': sod.IOUHandler(True, False)})
        handlers = {'dice': sod.DICEHandler, 'iou': sod.IOUHandler, 'ber': sod.BERHandler}
        raw = sod.FmeasureV2({name: kind(False, False, with_binary=True) for name, kind in handlers.items()})
        metrics = [sod.Smeasure(), sod.WeightedFmeasure(), sod.MAE(), sod.Fmeasure(), sod.Emeasure(), swept]
        for prediction, mask in pairs:
            for metric in metrics:
                metric.step(prediction, mask.astype(np.uint8) * 255)
            raw.step(prediction / 255, mask, normalize=False)
        found = {key: value for metric in metrics for key, value in metric.get_results().items()}
    values = {'s_measure': found['sm'], 'weighted_f': found['wfm'], 'mae': found['mae']}
    for letter in 'fe':
        result = found[f'{letter}m']
        values[f'{letter}_adaptive'] = result['adp']
        values[f'{letter}_mean'] = result['curve'].mean()
        values[f'{letter}_max'] = result['curve'].max()
    values.update({f'{name}_mean': found[name]['dynamic'].mean() for name in ('dice', 'iou')})
    values.update({name: result['binary'] for name, result in raw.get_results().items()})
    curves = [found['pr']['p'], found['pr']['r'], found['fm']['curve'], found['em']['curve']]
    return values, np.array(curves)[:, ::-1]
