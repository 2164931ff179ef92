"""The page's sentences and its table, as HTML in which a user's text stays text."""

from html import escape

from mmcos.checkpoints.builtin import builtin_models, card_opening, find_model
from mmcos.inference.prediction import Prediction
from mmcos.log import printable

_MOST_ROWS = 20


def sentence(text: str, kind: str = 'news') -> str:
    return f'<p class="{kind}" role="status">{escape(printable(text))}</p>'


def terms(model: str) -> str:
    """Markdown: the opening of a built-in model's card, without its title."""
    if find_model(model) != builtin_models().get(model):
        return ''
    return card_opening(model).partition('\n')[2].strip()


def verdict(name: str, prediction: Prediction) -> str:
    count, threshold = len(prediction.objects), f'at a threshold of {prediction.threshold:g}'
    found = f'{count:,} object{"s" * (count > 1)}' if count else 'no object'
    return sentence(f'Found {found} in {name} {threshold}. The photo scores {prediction.score:g} out of 100.')


def object_table(prediction: Prediction) -> str:
    if not (objects := prediction.objects):
        return ''
    height, width = prediction.size
    head = ('Object', 'Score', 'Area (px)', 'Share of photo', 'Centre (x, y)', 'Width × height')
    rows = [
        (
            str(number),
            f'{one.confidence:.1f}',
            f'{one.area:,}',
            f'{one.area / (height * width):.1%}',
            '{:.0f}, {:.0f}'.format(*one.centre),
            '{} × {}'.format(*one.box[2:]),
        )
        for number, one in enumerate(objects[:_MOST_ROWS], 1)
    ]
    body = ''.join(_row('td', row) for row in rows)
    rest = f'<p>The download lists all {len(objects):,}.</p>' if len(objects) > _MOST_ROWS else ''
    return f'<table><thead>{_row("th", head)}</thead><tbody>{body}</tbody></table>{rest}'


def _row(tag: str, cells: tuple[str, ...]) -> str:
    return '<tr>' + ''.join(f'<{tag}>{cell}</{tag}>' for cell in cells) + '</tr>'
