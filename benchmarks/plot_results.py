"""Draw the README's picture from the tables in docs/results.md and docs/deploy.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / 'docs'
# A label, how its rows begin in the two tables, and where the label goes.
POINTS = (
    ('camouflage', '`camouflage`, with no', '`camouflage` |', (0, 9)),
    ('camouflage-fast', '`camouflage-fast`', '`camouflage-fast` |', (0, -16)),
)


def figures(page, start):
    row = next(
        line
        for line in (DOCS / page).read_text(encoding='utf-8').splitlines()
        if line.startswith(f'| {start}')
    )
    return [float(number.replace(',', '')) for number in re.findall(r'\| (\d[\d,.]*)', row)]


figure = Figure((7, 3.4), layout='constrained')
axes = figure.subplots()
for label, scored, timed, offset in POINTS:
    point = figures('deploy.md', timed)[0], figures('results.md', scored)[0]
    axes.plot(*point, 'o', color='#0072b2', markersize=8)
    axes.annotate(label, point, offset, textcoords='offset points', ha='center', fontsize=9)
published = figures('results.md', 'Published: DRRNet')[0]
axes.axhline(published, color='grey', linestyle='--', linewidth=1)
axes.annotate(
    'DRRNet and NUN, as published',
    (105, published),
    (0, 4),
    textcoords='offset points',
    color='grey',
    fontsize=9,
)
axes.set(
    xscale='log',
    xlim=(100, 2000),
    ylim=(0.86, 0.92),
    xlabel='Milliseconds a photo, on 2 CPU cores without bf16',
    ylabel='S-measure on CAMO',
)
axes.set_xticks(ticks := [100, 300, 1000], map(str, ticks))
axes.spines[['top', 'right']].set_visible(False)
figure.savefig(DOCS / 'images/accuracy_and_time.png', dpi=130)
