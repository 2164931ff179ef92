import csv

import numpy as np
import pytest
from PIL import Image

from mmcos.errors import MmcosError
from mmcos.reports import severity

ODD = r'=a|$\nonsense$'
ROWS = [
    {'model': model, 'dataset': 'CAMO', 'degradation': degradation, 'level': level, 'dice': dice, **extra}
    for model, degradation, level, dice, extra in [
        ('nun', 'haze', 'heavy', 0.6, {'psnr': 21.5}),
        ('nun', 'clean', 'none', 0.9, {}),
        ('nun', 'haze', 'light', 0.8, {}),
        (ODD, 'haze', 'medium', 0.5, {}),
    ]
]


def test_tables_hold_each_score_under_its_severity(tmp_path):
    table, markdown, plot = severity.write_robustness(ROWS, tmp_path / 'new', 'dice')
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [(row['dice'], row['psnr']) for row in rows[:2]] == [('0.6', '21.5'), ('0.9', '')]
    assert rows[-1]['model'] == f"'{ODD}"
    lines = markdown.read_text().replace(' ', '').splitlines()
    assert lines[-2:] == [
        '|CAMO|haze|nun|0.900|0.800|-|0.600|',
        r'|CAMO|haze|=a\|\$\\nonsense\$|-|-|0.500|-|',
    ]
    Image.open(plot).verify()


def test_the_plot_starts_from_the_clean_score_and_breaks_at_levels_that_were_not_run(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(severity, 'draw_panels', lambda grid, share_y: drawn.extend(grid) or b'')
    severity.write_robustness(ROWS, tmp_path, 'dice')
    ((panel,),) = drawn
    assert list(panel.lines) == ['nun', ODD]
    expected = [[0.9, 0.8, np.nan, 0.6], [np.nan, np.nan, 0.5, np.nan]]
    np.testing.assert_array_equal([y for _, y in panel.lines.values()], expected)


def test_the_plot_of_eight_degradations_is_about_as_wide_as_a_laptop(tmp_path):
    rows = [dict(ROWS[0], degradation=name) for name in 'abcdefgh']
    width, height = Image.open(severity.write_robustness(rows, tmp_path, 'dice')[-1]).size
    assert height < width < 1500


def test_an_unknown_metric_is_named_and_the_scores_are_kept(tmp_path):
    with pytest.raises(MmcosError, match="'dise'.*dice, psnr"):
        severity.write_robustness(ROWS, tmp_path, 'dise')
    assert (tmp_path / 'robustness.csv').exists()
