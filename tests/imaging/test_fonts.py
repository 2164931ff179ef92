import io
import unicodedata

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from PIL import Image
from scipy.ndimage import binary_erosion, label

from mmcos.imaging import fonts
from mmcos.imaging.sheets import Tile, draw_sheet
from mmcos.reports.plots import Panel, draw_panels

NAME = 'a森の' + unicodedata.normalize('NFD', '숲')


def write_font(path, letters):
    """Each letter is a solid square, which no letter or box of another font is."""
    pen, builder = TTGlyphPen(None), FontBuilder(1000)
    pen.moveTo((150, 0))
    for corner in ((150, 700), (850, 700), (850, 0)):
        pen.lineTo(corner)
    pen.closePath()
    builder.setupGlyphOrder(['.notdef', 'square'])
    builder.setupCharacterMap(dict.fromkeys(map(ord, letters), 'square'))
    builder.setupGlyf({'.notdef': TTGlyphPen(None).glyph(), 'square': pen.glyph()})
    builder.setupHorizontalMetrics(dict.fromkeys(('.notdef', 'square'), (1000, 150)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable(dict(familyName=path.stem, styleName='Regular', psName=path.stem))
    builder.setupOS2()
    builder.setupPost()
    builder.save(path)
    return str(path)


def sheet(name):
    return draw_sheet([[Tile(np.full((9, 9), 255, np.uint8), [name])]], 300, [name])


def plot(name):
    drawn = draw_panels([[Panel(name, 'x', 'y', {name: ([0, 1], [0, 1])})]])
    return np.asarray(Image.open(io.BytesIO(drawn)).convert('RGB'))


@pytest.mark.parametrize('draw', [sheet, plot])
def test_each_letter_comes_from_a_font_that_has_it(draw, tmp_path, monkeypatch):
    (broken := tmp_path / 'broken.ttf').touch()
    files = [str(broken), write_font(tmp_path / 'Han.ttf', '森の'), write_font(tmp_path / 'Hangul.ttf', '숲')]
    monkeypatch.setattr(fonts, '_system_fonts', lambda: files)
    assert label(binary_erosion(draw(NAME).max(axis=2) < 100, np.ones((7, 7))))[1] == 2 * 3


@pytest.mark.parametrize('draw', [sheet, plot])
def test_with_no_such_font_a_letter_is_spelt_out_and_the_cure_is_named(draw, monkeypatch, capsys):
    monkeypatch.setattr(fonts, '_system_fonts', list)
    fonts._ask_for_a_font.cache_clear()
    assert np.array_equal(draw('森 1'), draw(r'\u68ee 1'))
    assert capsys.readouterr().err.count('fonts-noto-cjk') == 1
