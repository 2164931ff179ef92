"""Tables, plots and pictures of scores. `report` is imported by itself, since an ONNX install has no Jinja."""

from mmcos.reports.pictures import ImageKey, draw_rows, find_images, most_different, worst_cases
from mmcos.reports.plots import curve_panels, curve_rows, draw_panels
from mmcos.reports.severity import ROBUSTNESS_FILES, write_robustness
from mmcos.reports.tables import score_rows, score_table, scores_latex, scores_markdown
from mmcos.reports.text import csv_rows, write_bytes, write_csv, write_text

__all__ = [
    'ImageKey',
    'draw_rows',
    'find_images',
    'most_different',
    'worst_cases',
    'curve_panels',
    'curve_rows',
    'draw_panels',
    'ROBUSTNESS_FILES',
    'write_robustness',
    'score_rows',
    'score_table',
    'scores_latex',
    'scores_markdown',
    'csv_rows',
    'write_bytes',
    'write_csv',
    'write_text',
]
