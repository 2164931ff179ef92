"""Tables, plots and pictures of scores.

The modules that write pages are imported by themselves, since an ONNX install has no Jinja.
"""

from mmcos.reports.pictures import ImageKey, draw_rows, find_images, most_different, saved_cases
from mmcos.reports.plots import curve_panels, curve_rows, draw_panels
from mmcos.reports.tables import image_rows, score_rows, score_table, scores_latex, scores_markdown
from mmcos.reports.text import csv_rows, write_bytes, write_csv, write_text

__all__ = [
    'ImageKey',
    'draw_rows',
    'find_images',
    'most_different',
    'saved_cases',
    'curve_panels',
    'curve_rows',
    'draw_panels',
    'image_rows',
    'score_rows',
    'score_table',
    'scores_latex',
    'scores_markdown',
    'csv_rows',
    'write_bytes',
    'write_csv',
    'write_text',
]
