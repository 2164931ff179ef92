import base64
import csv
import html
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from mmcos.cli import main
from mmcos.evaluation.metrics import CODMetric
from mmcos.imaging.reading import read_image
from mmcos.imaging.writing import write_image
from mmcos.reports.pictures import draw_cases
from mmcos.scoring import Worst

ODD = '=<i>森'


def rows(path):
    return list(csv.DictReader(Path(path).read_text(encoding='utf-8').splitlines()))


def process(metric, name, score, truth, marked):
    """`truth` and `marked` are how many of ten columns are on."""
    labels, found = ((torch.arange(10) < width).expand(1, 10, 10) for width in (truth, marked))
    maps = dict(seg_logits=found.float(), gt_sem_seg=labels, pred_sem_seg=found)
    sample = dict(name=name, score=score, points=100 * score, threshold=50)
    batch = dict(inputs=[torch.zeros(3, 8, 8, dtype=torch.uint8)])
    metric.process(batch, [sample | {key: dict(data=value) for key, value in maps.items()}])


@pytest.mark.parametrize('processes', [1, 3])
def test_the_worst_of_each_kind_are_shown_however_the_images_are_shared_out(processes):
    rng = np.random.default_rng(0)
    images = [(f'{n:03}', rng.integers(2, 9) / 10, *rng.choice([0, 0, 2, 5, 9], 2)) for n in range(100)]
    metrics = [CODMetric() for _ in range(processes)]
    runs = [metric.keep(lambda _: Worst('mae', 4)) for metric in metrics][0]
    for index, image in enumerate([*images, *images[: -len(images) % processes]]):  # as the sampler pads
        process(metrics[index % processes], *image)
    gathered = [record for records in zip(*(metric.results for metric in metrics)) for record in records]
    assert sum(bool(image.pictures) for _, (image, _) in gathered) == 3 * 4 * processes
    metrics[0].compute_metrics(gathered[: len(images)])
    expected = [
        sorted((-abs(truth - marked), name) for name, _, truth, marked in images if truth and marked),
        sorted((score, name) for name, score, truth, marked in images if truth and not marked),
        sorted((-score, name) for name, score, truth, marked in images if marked and not truth),
    ]
    shown = draw_cases(runs['test'].worst, runs['test'].images)
    assert [[case.name for case in kind.cases] for kind in shown] == [
        [name for _, name in kind[:4]] for kind in expected
    ]
    assert f' {len(expected[1])} of {len(expected[0]) + len(expected[1])} ' in shown[1].title
    assert shown[2].cases[0].scores == 'score 80.0'


def test_beside_an_earlier_pass_only_what_got_worse_is_shown():
    # The truth, and what is marked before and after.
    widths = dict(
        hard=(9, 2, 1), hurt=(5, 5, 2), same=(9, 1, 1), lost=(5, 5, 0), never=(5, 0, 0), new=(0, 0, 1)
    )
    metric, before = CODMetric(), {}
    for turn in (1, 2):
        runs = metric.keep(lambda _, before=before: Worst('mae', 9, before))
        for name, width in (widths | dict(old=(0, 1, 1))).items():
            process(metric, name, 0.6, width[0], width[turn])
        metric.evaluate(7)
        before = {image.name: image for image in runs['test'].images}
    kept = {kind: [image.name for image in images] for kind, images in runs['test'].worst.kept.items()}
    assert kept == {'found': ['hurt', 'hard'], 'missed': ['lost'], 'false alarm': ['new']}


@pytest.fixture
def run(trained, generated, tmp_path, monkeypatch):
    """Tests on two subfolders, each with some images that are said to be empty."""
    monkeypatch.chdir(tmp_path)
    for n, photo in enumerate(sorted(generated.glob('*/images/*'))):
        name = f'{(ODD, "b")[n % 2]}/cam{n % 3}_{n}.png'
        write_image(f'data/test/images/{name}', read_image(photo))
        write_image(f'data/test/masks/{name}', read_image(photo.parents[1] / 'masks' / photo.name) * (n > 5))
    command = f'test {trained("plain")[1]} --data-root data --work-dir run --keep-trained --no-fast'
    return lambda flags='': main(f'{command} {flags}'.split())


def test_a_test_run_scores_each_image_and_subfolder_as_eval_and_compare_do(run):
    assert run('--out maps --degradation low-light --level heavy --worst 2') == 0
    assert main(['eval', 'maps', 'data', '--csv', 'eval.csv']) == 0
    assert (
        main(['compare', 'maps', '--data-root', 'data', '--out', 'compared', '--worst', '0', '--rows', '0'])
        == 0
    )
    tested = rows('run/test_images.csv')
    for other in ('eval.csv', 'compared/images.csv'):
        for key in ('name', 's_measure', 'dice', 'score'):
            assert [row[key] for row in tested] == [row[key] for row in rows(other)]
    auroc = json.loads(Path('run/metrics.json').read_text())['data']['auroc']
    assert auroc == float(rows('compared/table.csv')[0]['auroc']) and len({r['score'] for r in tested}) == 16

    groups = rows('run/test_groups.csv')
    assert [(row['group'], row['images']) for row in groups] == [(f"'{ODD}", '8'), ('b', '8')]
    for group in groups:
        own = [r for r in tested if r['group'] == group['group'] and float(r['object_share'])]
        assert float(group['mae']) == pytest.approx(np.mean([float(row['mae']) for row in own]))

    page = Path('run/test_report.html').read_text(encoding='utf-8')
    assert '<i>' not in page and ODD in html.unescape(page)
    name, picture = re.search('<figcaption>(.*?) <.*?base64,([^"]+)', page, re.S).groups()
    worst = min((row for row in tested if row['outcome'] == 'found'), key=lambda row: float(row['s_measure']))
    assert html.unescape(name) == worst['name'].lstrip("'")
    seen = np.asarray(Image.open(io.BytesIO(base64.b64decode(picture))))[-250:-10, 10:250]
    assert 0 < seen.mean() < 0.5 * read_image(worst['file']).mean()  # the dark image, and not its file


def test_groups_follow_a_pattern_and_an_edited_table_is_kept(run, capsys):
    assert run('--group ^site') == 1 and 'finds nothing in' in capsys.readouterr().err
    assert not Path('run').exists() and run('--group ^[^_]+') == 0
    groups = [(row['group'], row['images']) for row in rows('run/test_groups.csv')]
    assert groups == [('cam0', '6'), ('cam1', '5'), ('cam2', '5')]
    shutil.copy('run/metrics.json', 'run/test_images.csv')
    assert run() == 1 and 'test_images.csv would be overwritten' in capsys.readouterr().err
