import numpy as np

from mmcos.imaging.sheets import Tile, draw_sheet, marked


def box(sheet, colour):
    rows, columns = np.nonzero((sheet == colour).all(axis=2))
    return rows.min(), columns.min(), np.ptp(rows) + 1, np.ptp(columns) + 1


def test_pictures_keep_their_proportions_and_their_places():
    red, blue = (255, 0, 0), (0, 0, 255)
    wide, tall = np.full((500, 1000, 3), red, np.uint8), np.full((20, 5, 3), blue, np.uint8)
    sheet = draw_sheet(
        [[Tile(wide, ['x' * 500]), Tile(tall, ['a\nb'])], [Tile(np.full((9, 9), 7, np.uint8))]], 100
    )
    first, second, third = (box(sheet, colour) for colour in (red, blue, 7))
    assert [found[2:] for found in (first, second, third)] == [(50, 100), (100, 25), (100, 100)]
    assert second[1] > first[1] + 100 and third[0] > second[0] + 110


def test_a_long_caption_keeps_its_end_and_stops_before_the_next():
    def caption(text):
        black = np.zeros((9, 9), np.uint8)
        return draw_sheet([[Tile(black, [text]), Tile(black, [' '])]], 100)[104:]

    assert np.array_equal(caption('a' * 50 + 'x' * 50), caption('b' * 50 + 'x' * 50))
    left, right = np.hsplit(caption('x' * 100), 2)
    assert left.min() < 100 and right.min() == 255


def test_a_hairline_is_marked_on_a_large_photo():
    mask = np.zeros((2000, 2000), bool)
    mask[1000] = True
    assert marked(np.zeros((2000, 2000, 3), np.uint8), mask, 100).any(axis=2).all(axis=1).sum() == 3
