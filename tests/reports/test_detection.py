import numpy as np
import pytest

from mmcos.reports.plots import write_curve
from mmcos.scoring.detection import calibrate


@pytest.mark.parametrize(('suffix', 'signature'), [('png', b'\x89PNG'), ('pdf', b'%PDF')])
def test_the_suffix_chooses_the_format(tmp_path, suffix, signature):
    has_object = np.arange(150) >= 100
    scores = np.random.default_rng(0).random(150) ** np.where(has_object, 0.05, 1)
    path = write_curve(tmp_path / f'curve.{suffix}', scores, has_object, calibrate(scores, has_object, 0.05))
    assert path.read_bytes().startswith(signature)
