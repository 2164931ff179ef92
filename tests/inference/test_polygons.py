"""Polygons for editing, drawn again as COCO's and labelme's own tools draw them."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw
from pycocotools import mask as coco

from mmcos.apis.predict import Wanted, predict
from mmcos.cli import main
from mmcos.folders.provenance import provenance_of
from mmcos.imaging.masks import read_mask
from mmcos.imaging.writing import write_image
from mmcos.inference import Predictor
from mmcos.inference.objects import find_objects
from mmcos.inference.polygons import editable_outline
from tests.bright import Bright

Y, X = np.mgrid[:600, :800]
RADIUS, ANGLE = np.hypot(X - 400, Y - 300), np.arctan2(Y - 300, X - 400)
STAR = 200 + 60 * np.sin(5 * ANGLE) > RADIUS
SHAPES = {
    'star': STAR,
    'holes': STAR & (np.hypot(X - 340, Y - 300) > 50) & (np.hypot(X - 460, Y - 300) > 40),
    'ring': abs(RADIUS - 100) < 4,
    'crack': cv2.polylines(
        np.zeros_like(X, np.uint8), [np.array([(0, 9), (150, 70), (200, 300)])], False, 1, 4
    )
    > 0,
    'hairline': (Y == 599) & (X > 40),
    'speck': RADIUS == 0,
}


@pytest.mark.parametrize('traced', [False, True])
@pytest.mark.parametrize('name', SHAPES)
def test_few_points_draw_nearly_the_same_mask(name, traced):
    mask = SHAPES[name]
    (found,) = find_objects(mask * 2.0 - 1, 0.5, 1, None)
    points = editable_outline(found, traced).ravel().tolist()
    if traced:
        ImageDraw.Draw(canvas := Image.new('1', (800, 600))).polygon(points, 1, 1)
    drawn = np.asarray(canvas) if traced else coco.decode(coco.frPyObjects([points], 600, 800))[..., 0] > 0
    assert 3 <= len(points) / 2 < 100
    assert (drawn & mask).sum() / (drawn | mask).sum() > (0.97 if name in ('star', 'holes') else 0.9)


def test_prepare_reads_back_what_predict_writes_as_unchecked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path('model').write_text('bright')
    names = ('holes', 'ring', 'star')
    for name in names:
        write_image(f'photos/day/{name}.jpg', SHAPES[name])
    for extras in (['mask'], ['mask', 'polygons']):
        predict('model', ['photos'], 'out', Wanted(extras, True), load=lambda: Predictor(Bright()))
    written = json.loads(Path('out/objects.json').read_text())['annotations']
    assert max(len(one['segmentation'][0]) for one in written) < 200
    ticked = Path('out/polygons/day/star.json')
    ticked.write_text(ticked.read_text().replace('"checked": false', '"checked": true'))
    for data, source in dict(
        labelme=['out/polygons'], coco=['photos', '--masks', 'out/objects.json']
    ).items():
        assert main(['prepare', source[0], data, *source[1:]]) == 0
        masks = [Path(data, f'train/masks/{name}.png') for name in names]
        known = [provenance_of(masks)[mask].is_unchecked for mask in masks]
        assert known == [True, True, data == 'coco']
        for path in masks:
            mask, predicted = read_mask(path), read_mask(Path(f'out/day/{path.stem}_mask.png'))
            assert (mask & predicted).sum() / (mask | predicted).sum() > 0.9
