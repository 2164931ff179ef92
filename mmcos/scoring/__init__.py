"""The measures, and scoring saved maps with them. None of it needs torch."""

from mmcos.scoring.bootstrap import Interval, paired_intervals
from mmcos.scoring.matching import Samples, find_one_set, find_runs, find_samples
from mmcos.scoring.measures import IMAGE_MEASURES, MAIN_MEASURES, MEASURES, ImageScore, score_image
from mmcos.scoring.mistakes import IMAGE_COLUMNS, Judged, Worst
from mmcos.scoring.restoration import psnr, ssim
from mmcos.scoring.results import Comparison, MethodResult, SetResult
from mmcos.scoring.samples import Sample, score_samples, write_map
from mmcos.scoring.summary import PROTOCOL, ScoreTotals

__all__ = [
    'IMAGE_MEASURES',
    'MAIN_MEASURES',
    'MEASURES',
    'PROTOCOL',
    'ImageScore',
    'ScoreTotals',
    'psnr',
    'score_image',
    'ssim',
    'Sample',
    'Samples',
    'find_one_set',
    'find_runs',
    'find_samples',
    'score_samples',
    'write_map',
    'IMAGE_COLUMNS',
    'Judged',
    'Worst',
    'Comparison',
    'Interval',
    'MethodResult',
    'SetResult',
    'paired_intervals',
]
