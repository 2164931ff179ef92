import base64
import csv
import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from mmcos.cli import main
from tests.scoring.samples import blobs, noisy, reference_scores, save

ODD = r'@<i>R&D_50%|$\x$'
CRABS = [f'COD10K-CAM-1-Aquatic-3-Crab-{number}' for number in range(10, 26)]
OWLS = [f'COD10K-CAM-3-Flying-65-Owl-{number}' for number in range(30, 36)]
SETS = {'CAMO': ['<b>"x"', 'plain', 'void'], 'COD10K': CRABS + OWLS}


def read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def table_rows(page):
    rows = re.findall(r'<tr>(.*?)</tr>', page, re.S)
    return [html.unescape(re.sub('<[^>]*>', ' ', row)).split() for row in rows]


@pytest.fixture(scope='module')
def study(tmp_path_factory):
    """A folder with data, two methods' maps and their comparison; and the arrays behind them."""
    root = tmp_path_factory.mktemp('study')
    rng = np.random.default_rng(0)
    arrays = {}
    for dataset, names in SETS.items():
        for name in names:
            mask = blobs(rng, (48, 64)) & (name != 'void')
            save(
                root / f'data/TestDataset/{dataset}/Imgs/{name}.jpg', np.full((48, 64, 3), (0, 0, 255), 'u1')
            )
            save(root / f'data/TestDataset/{dataset}/GT/{name}.png', mask)
            for method, noise in (('rough', 70), ('fine', 5)):
                prediction = noisy(rng, ~mask if (method, name) == ('rough', OWLS[2]) else mask, noise)
                save(root / method / dataset / f'{name}.png', prediction)
                arrays.setdefault((dataset, method), {})[name] = prediction, mask
    options = ['--data-root', str(root / 'data'), '--out', str(root / 'out'), '--worst', '2']
    assert main(['compare', str(root / 'rough'), f'{ODD}={root / "fine"}', *options]) == 0
    return root, arrays


@pytest.fixture
def copy(study, tmp_path, monkeypatch):
    shutil.copytree(study[0], tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns('out'))
    monkeypatch.chdir(tmp_path)


def compare(arguments):
    return main(['compare', '--data-root', 'data', '--out', 'out', *arguments.split()])


def test_csv_scores_and_curves_match_pysodmetrics(study):
    root, arrays = study
    rows, points = read_csv(root / 'out/table.csv'), read_csv(root / 'out/curves.csv')
    assert [row['method'] for row in rows] == ['rough', f"'{ODD}"] * 2
    for index, (row, pairs) in enumerate(zip(rows, arrays.values())):
        values, curves = reference_scores([pair for pair in pairs.values() if pair[1].any()])
        assert {name: float(row[name]) for name in values} == pytest.approx(values, abs=1e-6)
        own = points[256 * index : 256 * (index + 1)]
        found = [[float(point[name]) for point in own] for name in ('precision', 'recall', 'f', 'e')]
        np.testing.assert_allclose(found, curves, atol=1e-6)
    assert [row['false_alarm_rate'] for row in rows] == ['1.0', '0.0', '', '']
    assert not rows[2]['best']
    assert {'s_measure', 'mae', 'dice'} <= set(rows[3]['best'].split())
    assert (root / 'out/curves.pdf').read_bytes().startswith(b'%PDF')


def test_markdown_and_latex_mark_the_best_and_keep_names_as_text(study):
    out = study[0] / 'out'
    best = f'{float(read_csv(out / "table.csv")[3]["mae"]):.3f}'
    markdown, latex = (out / 'table.md').read_text(), (out / 'table.tex').read_text()
    assert f'**{best}**' in markdown
    assert r'@\<i\>R\&D_50%\|\$\\x\$' in markdown
    assert 'CAMO (3 images, 1 with no object' in markdown
    rough, fine = (line.split(' & ') for line in latex.splitlines()[-4:-2])
    assert fine[0] == r'@\textless{}i\textgreater{}R\&D\_50\%\textbar{}\$\textbackslash{}x\$'
    assert fine[-1] == rf'\textbf{{{best}}} \\'
    assert len(rough) == len(fine) == 11
    assert 'textbf' not in ''.join(rough)


def test_intervals_cover_every_measure(study):
    out = study[0] / 'out'
    rough, fine = read_csv(out / 'table.csv')[2:]
    intervals = {row['measure']: row for row in read_csv(out / 'intervals.csv') if row['dataset'] == 'COD10K'}
    assert len(intervals) == 14
    for measure, row in intervals.items():
        assert float(row['difference']) == pytest.approx(float(fine[measure]) - float(rough[measure]))
        assert float(row['low']) < float(row['difference']) < float(row['high'])
    assert intervals['dice']['verdict'] == intervals['mae']['verdict'] == 'better maps'
    assert 'not that two methods do' in (out / 'table.md').read_text()


def test_each_image_has_its_scores_and_its_winner(study):
    root, arrays = study
    rows, wins = read_csv(root / 'out/images.csv'), []
    assert len(rows) == 2 * 25
    for rough, fine in zip(rows[::2], rows[1::2]):
        if rough['name'] == 'void':
            assert (rough['outcome'], fine['outcome'], rough['winner']) == ('false alarm', 'empty', '')
            continue
        pairs = (arrays[rough['dataset'], method][rough['name']] for method in ('rough', 'fine'))
        first, second = (reference_scores([pair])[0]['s_measure'] for pair in pairs)
        assert [float(row['s_measure']) for row in (rough, fine)] == pytest.approx([first, second], abs=1e-6)
        assert rough['winner'] == fine['winner'] == ('rough' if first > second else f"'{ODD}")
        wins += [rough['dataset']] * bool(second > first)
    page = (root / 'out/report.html').read_text()
    assert [ODD, *[str(wins.count('COD10K'))] * 4] in table_rows(page)  # for MAE too, where lower wins
    assert 'on 1 of 1 empty images' in page and '<figcaption>void' in page


def test_equal_maps_tie(copy, capsys):
    assert compare('a=fine b=fine --datasets CAMO --measures mae --worst 0 --rows 0') == 0
    assert '|CAMO|a|0|\n|CAMO|b|0|\n|CAMO|(tie)|2|' in capsys.readouterr().out.replace(' ', '')


def test_the_report_scores_each_class_and_size(study):
    root, arrays = study
    rows = table_rows((root / 'out/report.html').read_text())
    pairs = arrays['COD10K', 'rough']
    groups = {
        'Flying: Owl': [pairs[name] for name in OWLS],
        'Aquatic': [pairs[name] for name in CRABS],
        '5% to 20%': [pair for pair in pairs.values() if 0.05 <= pair[1].mean() < 0.2],
    }
    for name, members in groups.items():
        values, _ = reference_scores(members)
        scores = [f'{values[key]:.3f}' for key in ('s_measure', 'weighted_f', 'e_mean', 'mae')]
        assert [*name.split(), str(len(members)), 'rough', *scores] in rows


def test_the_report_shows_the_worst_case_first(study):
    root, arrays = study
    page = (root / 'out/report.html').read_text()
    figure = re.search('<figure>.*?</figure>', page.split('id="set-2"')[1], re.S)[0]
    assert OWLS[2] in figure
    sheet = cv2.imdecode(np.frombuffer(base64.b64decode(re.search('base64,([^"]+)', figure)[1]), np.uint8), 1)
    image, truth, _, error = (
        cv2.resize(cell[-196:-4, 2:-2], (64, 48), interpolation=cv2.INTER_AREA).astype(int)
        for cell in np.hsplit(sheet, 4)
    )
    mask = arrays['COD10K', 'rough'][OWLS[2]][1]
    assert image.mean(axis=(0, 1)) == pytest.approx((0, 0, 255), abs=5)
    np.testing.assert_array_equal(truth[..., 0] > 128, mask)
    blueness = error[..., 0] - error[..., 2]
    assert blueness[mask].mean() > 50 > -50 > blueness[~mask].mean()


def test_the_worst_case_has_the_highest_error(copy):
    assert compare('rough --datasets COD10K --measures mae --worst 1 --rows 0') == 0
    assert f'<figcaption>{OWLS[2]}' in Path('out/report.html').read_text()


def test_the_report_is_self_contained_and_keeps_names_as_text(study):
    page = (study[0] / 'out/report.html').read_text()
    assert all(link.startswith(('data:', '#')) for link in re.findall('(?:src|href)="([^"]*)', page))
    assert not re.search('<(i|b|script|link)[ >]', page)
    assert ODD in html.unescape(page)
    assert SETS['CAMO'][0] in html.unescape(page)


@pytest.mark.slow
def test_the_report_works_in_a_browser(study, tmp_path):
    browser = shutil.which('chromium') or shutil.which('chromium-browser') or pytest.skip('needs chromium')
    # The page allows no scripts, so another page looks at it through a frame.
    probe = """<iframe src="%s" width="400" onload="const page = this.contentDocument;
        document.body.textContent = JSON.stringify({
            widths: [...page.images].map(image => image.naturalWidth),
            methods: [...page.querySelectorAll('#scores tbody th')].map(cell => cell.innerText),
            weight: getComputedStyle(page.querySelector('.best')).fontWeight,
            injected: page.querySelectorAll('i, b').length,
            overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth})"></iframe>"""
    (tmp_path / 'probe.html').write_text(probe % (study[0] / 'out/report.html').as_uri())
    options = [
        '--headless',
        '--no-sandbox',
        '--disable-background-networking',
        '--allow-file-access-from-files',
    ]
    command = [
        browser,
        *options,
        f'--user-data-dir={tmp_path}',
        '--dump-dom',
        (tmp_path / 'probe.html').as_uri(),
    ]
    dom = subprocess.check_output(command, text=True, timeout=120)
    seen = json.loads(html.unescape(re.search('<body>(.*)</body>', dom, re.S)[1]))
    widths = seen.pop('widths')
    assert len(widths) == 1 + 2 * (1 + 2 * 2) + 1  # the last is a false alarm
    assert min(widths) > 0
    assert seen == {'methods': ['rough', ODD], 'weight': '700', 'injected': 0, 'overflow': 0}


def test_one_method_in_a_flat_folder_with_chosen_measures(copy, capsys):
    Path('fine/CAMO').rename('lr=0.1')
    assert compare('lr=0.1 --datasets CAMO --measures dice ber') == 0
    assert '|Method|Dice↑|BER↓|falsealarms↓|' in capsys.readouterr().out.replace(' ', '')
    assert [row['method'] for row in read_csv(Path('out/table.csv'))] == ['lr=0.1']


def test_a_set_of_empty_scenes_has_false_alarms_only(copy, capsys):
    for name in SETS['CAMO']:
        save(Path(f'data/TestDataset/CAMO/GT/{name}.png'), np.zeros((48, 64), bool))
    for method in ('rough', 'fine'):
        Path(method, 'COD10K').rename(f'{method}/typo')
    assert compare('rough fine') == 0
    output = capsys.readouterr()
    assert '|Method|falsealarms↓|' in output.out.replace(' ', '')
    assert 'skipped: COD10K' in output.err
    assert 'skipped: typo' in output.err


def work_folder(name, *runs):
    for seed, run in enumerate(runs):
        shutil.copytree(run, f'{name}/seed_{seed}/maps')


def test_seeds_and_a_repeated_name_give_the_mean_and_spread_of_runs(study, copy):
    work_folder('work', 'rough', 'fine')
    shutil.copytree('fine', 'single/maps')
    assert compare('work named=rough named=fine single --worst 0 --rows 0') == 0
    rough, fine = (float(row['dice']) for row in read_csv(study[0] / 'out/table.csv')[2:])
    mean, spread = (rough + fine) / 2, abs(rough - fine) / 2**0.5
    work, named, single = read_csv(Path('out/table.csv'))[3:]
    for row in (work, named):
        assert [float(row[key]) for key in ('runs', 'dice', 'dice_std')] == pytest.approx([2, mean, spread])
    assert (single['runs'], float(single['dice']), single['dice_std']) == ('1', fine, '')
    score, deviation = (f'{float(work[key]):.3f}' for key in ('mae', 'mae_std'))
    assert f'{score} ± {deviation}' in Path('out/table.md').read_text()
    assert rf'{score}\,$\pm$\,{deviation}' in Path('out/table.tex').read_text()
    assert f'{score} <small>± {deviation}' in Path('out/report.html').read_text()
    # The single run is far better than one of the two, which is no more than they differ themselves.
    verdicts = {row['verdict'] for row in read_csv(Path('out/intervals.csv')) if row['dataset'] == 'COD10K'}
    assert verdicts == {'within noise'}


@pytest.mark.parametrize(
    ('extra', 'message'), [('seed_2', 'no maps folder in work/seed_2'), ('maps', 'seeds too')]
)
def test_a_work_folder_with_doubtful_runs_is_refused(copy, capsys, extra, message):
    work_folder('work', 'rough', 'fine')
    Path('work', extra).mkdir()
    assert compare('work') == 1
    assert message in capsys.readouterr().err


def figure_rows(path):
    """The cells of each row of the figure as grey pictures, found from the red photos at its left."""
    picture = cv2.imread(str(path))
    red = (picture[..., 2] > 200) & (picture[..., 0] < 50)
    _, _, boxes, _ = cv2.connectedComponentsWithStats(red.astype(np.uint8))
    rows = []
    for left, top, width, height, _ in boxes[1:]:
        starts = range(width + 3 * left, picture.shape[1] - width, width + 2 * left)
        rows.append([cv2.resize(picture[top : top + height, x : x + width, 0], (64, 48)) for x in starts])
    return rows


def assert_row_shows(cells, arrays, dataset, name):
    (rough, mask), (fine, _) = (arrays[dataset, method][name] for method in ('rough', 'fine'))
    assert len(cells) == 3
    for cell, expected in zip(cells, (mask * 255, rough, fine)):
        assert np.abs(cell.astype(int) - expected).mean() < 3


def test_the_figure_starts_where_the_methods_differ_most(study):
    root, arrays = study
    rows = figure_rows(root / 'out/qualitative.png')
    assert len(rows) == 6
    assert_row_shows(rows[0], arrays, 'COD10K', OWLS[2])
    assert (root / 'out/qualitative.pdf').read_bytes().startswith(b'%PDF')


@pytest.mark.parametrize('measure', ['s_measure', 'mae'])
def test_of_two_runs_the_figure_shows_the_worse(study, copy, measure):
    assert compare(f'a=fine a=rough fine --measures {measure} --worst 0 --images {CRABS[3]}') == 0
    assert_row_shows(figure_rows('out/qualitative.png')[0], study[1], 'COD10K', CRABS[3])


def test_the_figure_shows_named_images_from_the_median_run(study, copy):
    shutil.copytree('fine', 'worst')
    for path in Path('worst').rglob('*.png'):
        save(path, 255 - cv2.imread(str(path), 0))
    assert compare(f'a=fine a=worst a=rough fine --worst 0 --images void.jpg COD10K/{CRABS[3]}') == 0
    first, second = figure_rows('out/qualitative.png')
    assert_row_shows(first, study[1], 'CAMO', 'void')
    assert_row_shows(second, study[1], 'COD10K', CRABS[3])


def test_only_its_own_unchanged_files_are_replaced(copy, capsys):
    assert compare('rough --datasets CAMO') == compare('fine --datasets CAMO --rows 0') == 0
    assert not Path('out/qualitative.png').exists()
    Path('out/table.tex').write_text('my edits')
    assert compare('rough') == 1
    assert 'table.tex would be overwritten' in capsys.readouterr().err
    assert Path('out/table.tex').read_text() == 'my edits'


def test_a_set_named_by_its_task_is_found_and_masks_turn_with_their_photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mask = blobs(np.random.default_rng(0), (30, 50))
    save(Path('data/test/mask/a.png'), mask)
    save(Path('method/GDD/a.png'), np.rot90(mask, -1))
    exif = Image.Exif()
    exif[274] = 6
    Path('data/test/image').mkdir()
    Image.new('RGB', (50, 30)).save('data/test/image/a.jpg', exif=exif)
    assert compare('method --task glass') == 0
    (row,) = read_csv(Path('out/table.csv'))
    assert (row['dataset'], row['dice']) == ('GDD', '1.0')


@pytest.mark.parametrize(
    ('removed', 'arguments', 'message'),
    [
        (
            'fine/CAMO/plain.png',
            'rough fine',
            'fine/CAMO has no prediction for data/TestDataset/CAMO/Imgs/plain',
        ),
        ('data/TestDataset/CAMO/GT/plain.png', 'rough', 'no mask for data/TestDataset/CAMO/Imgs/plain'),
        ('fine/CAMO', 'rough fine', 'fine has no folder CAMO'),
        ('data/TestDataset', 'rough', 'no test data in data'),
        ('', 'rough absent', 'absent is not a folder'),
        ('', 'rough rough=fine', 'NAME=PATH'),
        ('', 'a=rough a=./rough', 'given twice'),
        ('', 'rough --images absent', 'No test image is called absent'),
        ('fine/CAMO/plain.png', 'a=rough a=fine', '--keep-trained'),
        ('', 'rough fine --baseline other', 'rough, fine'),
        ('', 'rough --datasets NC4K', 'CAMO, COD10K'),
        ('', 'rough --worst -1', 'negative'),
        ('', 'rough --out data/TestDataset/CAMO/GT', 'lies among the data'),
    ],
)
def test_mistakes_are_named_before_anything_is_written(copy, capsys, removed, arguments, message):
    if removed:
        Path(removed).rename('.gone')
    assert compare(arguments) == 1
    assert message in capsys.readouterr().err
    assert not Path('out').exists()
