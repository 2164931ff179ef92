"""Answer the calls of `mmcos review` from photos that are sorted already, in place of a person at its page.

A photo in a folder `empty` gets "nothing here". Any other is accepted as the model drew it, or else with the first
object that the model doubted. Where it saw nothing, the photo is left out, as only a person could draw a box.
"""

import argparse
from pathlib import Path
from threading import Thread
from unittest import mock

import mmcos
from mmcos.app.review import review


def answer(page, calls, port, score_all):
    (scoring := Thread(target=score_all, daemon=True)).start()
    seen = []
    while photo := calls['next'](seen):
        if photo == 'soon':
            scoring.join(0.1)
            continue
        seen.append(photo['key'])
        marks = [mark for mark in photo['marks'] if mark['on']] or photo['marks'][:1]
        if 'empty' in Path(photo['name']).parts:
            calls['save'](photo['key'], [])
        elif marks:
            calls['save'](photo['key'], [mark | dict(on=True) for mark in marks])


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('model', metavar='MODEL')
    parser.add_argument('photos', type=Path, metavar='PHOTOS')
    parser.add_argument('out', type=Path, metavar='DATASET')
    args = parser.parse_args()
    with mock.patch('mmcos.app.review.serve', answer):
        review(args.model, lambda: mmcos.load(args.model), args.photos, args.out, None, None)
