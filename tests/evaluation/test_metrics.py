import json
import shutil

import pytest
import torch
from mmengine.evaluator import Evaluator

from mmcos.cli import main
from mmcos.errors import MmcosError
from mmcos.evaluation.metrics import CODMetric, validated_decision
from mmcos.imaging.reading import read_image
from mmcos.inference import describe_decision
from mmcos.scoring.measures import IMAGE_MEASURES


def scores(seg_logits, labels):
    metric = CODMetric()
    metric.process(None, [dict(seg_logits=dict(data=seg_logits), gt_sem_seg=dict(data=labels))])
    return metric.evaluate(1)


def test_one_and_two_channel_models_score_alike():
    torch.manual_seed(0)
    logits, labels = torch.randn(2, 20, 30), (torch.rand(1, 20, 30) > 0.7).long()
    assert scores(logits, labels) == pytest.approx(scores(logits.softmax(0)[1:], labels), abs=1e-4)


@pytest.mark.parametrize(
    ('empty', 'threshold', 'says'),
    [
        ([20.0] * 37 + [60.0, 70.0], 60, 'marks 1 of 39 empty ones, and 1 of 2 with an object'),
        ([20.0] * 19, 50, 'marks 0 of 19 empty ones, and 1 of 2 with an object'),
        ([70.0] * 18, 50, 'not calibrated'),
    ],
)
def test_validation_calibrates_where_it_has_enough_empty_images(empty, threshold, says):
    evaluator = Evaluator(CODMetric())
    for points, label in [*((points, 0) for points in empty), (40.0, 1), (90.0, 1)]:
        maps = dict(seg_logits=torch.rand(1, 4, 4), gt_sem_seg=torch.full((1, 4, 4), label))
        maps['pred_sem_seg'] = maps['seg_logits'] > 0.5
        evaluator.process(
            [dict(dataset_name='val', points=points, **{k: dict(data=v) for k, v in maps.items()})]
        )
    evaluator.evaluate(len(empty) + 2)
    decision = validated_decision(evaluator, 0.5)
    assert decision['threshold'] == threshold and says in describe_decision(decision)


def test_a_mask_that_was_not_binarised_is_refused():
    with pytest.raises(MmcosError, match='LoadMask'):
        scores(torch.rand(1, 4, 4), torch.full((1, 4, 4), 255))


@pytest.mark.parametrize(
    ('kind', 'panels', 'flags'),
    [('nun', 7, []), ('drrnet', 7, []), ('plain', 3, []), ('nun', 7, ['--tta']), ('drrnet', 7, ['--tta'])],
)
def test_a_test_run_reports_each_set_as_eval_scores_its_maps(
    kind, panels, flags, trained, generated, tmp_path
):
    root = tmp_path / 'data'
    for name, split in (('near', 'train'), ('far', 'test')):
        shutil.copytree(generated / split, root / 'test' / name)
    outputs = ['--work-dir', tmp_path, '--out', tmp_path / 'maps', '--show-dir', tmp_path / 'pictures']
    assert (
        main(['test', *map(str, [*trained(kind), '--data-root', root, *outputs]), '--keep-trained', *flags])
        == 0
    )
    reported = json.loads((tmp_path / 'metrics.json').read_text())
    assert {name: row['images'] for name, row in reported.items()} == {'near': 11, 'far': 5}
    for name, row in reported.items():
        folders = tmp_path / 'maps' / name, root / 'test' / name / 'masks'
        assert main(['eval', *map(str, folders), '--json', str(tmp_path / 'eval.json')]) == 0
        rescored = json.loads((tmp_path / 'eval.json').read_text())
        assert {key: row[key] for key in IMAGE_MEASURES} == pytest.approx(
            {key: rescored[key] for key in IMAGE_MEASURES}, abs=1e-9
        )
        assert ('psnr' in row and 'ssim' in row) == (kind == 'nun')
    assert read_image(next((tmp_path / 'pictures/far').iterdir())).shape[1] == panels * 196


def test_maps_are_never_written_into_the_dataset(trained, generated, tmp_path, capsys):
    assert (
        main(
            [
                'test',
                *map(str, trained('plain')),
                '--work-dir',
                str(tmp_path),
                '--out',
                str(generated / 'test'),
            ]
        )
        == 1
    )
    assert 'among the data' in capsys.readouterr().err


def test_tta_scores_the_data_of_the_loaders_own_pipeline(trained, tmp_path):
    clean = ['--cfg-options', 'test_dataloader.dataset.pipeline.2.preset=None']
    assert main(['test', *map(str, trained('nun')), '--work-dir', str(tmp_path), '--tta', *clean]) == 0
    (row,) = json.loads((tmp_path / 'metrics.json').read_text()).values()
    assert row['input_psnr'] == 100
