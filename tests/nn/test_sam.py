"""SAM's published weights, against the way in which transformers itself loads and runs them."""

import sys

import cv2
import numpy as np
import pytest
import torch

from mmcos.errors import MmcosError
from mmcos.fetching import REVISIONS, SAM
from mmcos.nn.sam import BoxOutliner


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, 'transformers', None)
    with pytest.raises(MmcosError, match=r'\[sam\]'):
        BoxOutliner()


@pytest.mark.slow
def test_boxes_give_their_objects():
    transformers = pytest.importorskip('transformers')
    photo = np.random.default_rng(0).integers(60, 120, (300, 500, 3), np.uint8)
    shapes = [
        cv2.ellipse(np.zeros((300, 500), np.uint8), centre, (90, 40), 40, 0, 360, 1, -1)
        for centre in ((370, 100), (110, 200))
    ]
    photo[np.any(shapes, 0)] += 80
    outliner = BoxOutliner()
    encoded = outliner.encode(photo)
    for shape in shapes:
        x, y, width, height = cv2.boundingRect(shape)
        mask = outliner.outline(encoded, (x + width, y + height, x, y))
        assert (mask & shape).sum() / (mask | shape).sum() > 0.97
    assert not outliner.outline(encoded, (510, 10, 600, 90)).any()

    processor = transformers.Sam2Processor(transformers.Sam2ImageProcessor())
    given = processor(photo, input_boxes=[[[x, y, x + width, y + height]]], return_tensors='pt')
    model = transformers.Sam2Model.from_pretrained(SAM, revision=REVISIONS[SAM])
    with torch.inference_mode():
        found = model(**given, multimask_output=False)
    theirs = processor.post_process_masks(found.pred_masks, given['original_sizes'])[0][0, 0].numpy()
    assert (mask != theirs).sum() < 20
