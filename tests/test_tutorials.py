"""The code of the tutorials and the API page, and the model index, as they are written."""

import re
import runpy
import shlex
import shutil
import sys

import numpy as np
import pytest
import torch
import yaml
from mmengine import Config
from mmengine.optim import build_optim_wrapper
from mmengine.registry import Registry
from mmseg import registry
from PIL import Image
from torchvision.ops import sigmoid_focal_loss

import mmcos
from mmcos.apis import run_config
from mmcos.apis.train import train
from mmcos.checkpoints.fit import skip_pretrained
from mmcos.cli import main
from mmcos.imaging.reading import read_image
from mmcos.register import register
from tests import tiny

PAGE = (tiny.REPO / 'docs/extending.md').read_text()
SHORT = {'train_cfg.max_iters': 2, 'train_dataloader.batch_size': 2}
OWN_PARTS = {'my_head': 'MyHead', 'my_loss': 'MyLoss', 'my_water': 'UnderWater'}


def blocks(page, language):
    return re.findall(rf'```{language}\n(.*?)```', page, re.DOTALL)


@pytest.fixture
def folder(generated, tmp_path, monkeypatch):
    """The reader's folder. Every config that is loaded becomes small and short, and fetches no weights."""
    for block in blocks(PAGE, 'python'):
        (tmp_path / re.match(r'# (\w+\.py)\n', block)[1]).write_text(block)
    shutil.copytree(generated, tmp_path / 'my_data')
    load_config = run_config.load_config

    def load_small(config, options=None, work_dir=None, **data):
        options = {**SHORT, 'fast': False, **(options or {})}
        cfg = load_config(config, options, work_dir, **{'data_root': 'my_data', **data, 'size': tiny.SIZE})
        skip_pretrained(cfg.model)
        return cfg

    monkeypatch.setattr(run_config, 'load_config', load_small)
    monkeypatch.setattr(sys, 'path', sys.path.copy())
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    for module, name in OWN_PARTS.items():
        sys.modules.pop(module, None)
        for parts in (registry.MODELS, registry.TRANSFORMS):
            parts.module_dict.pop(name, None)


def registered(name):
    cfg = run_config.load_config(name)
    register(cfg)
    return cfg


def test_a_head_of_ones_own_trains_and_predicts(folder):
    checkpoint = train(run_config.load_config('mine.py'))
    assert 'decode_head.classify.1.weight' in tiny.weights(checkpoint)
    assert mmcos.load(checkpoint)(folder / 'my_data/test/images/test-0000.png').mask.shape == (80, 80)


@pytest.mark.slow
def test_the_commands_lead_from_a_head_to_a_table_of_three_seeds(folder):
    training, on_checkpoints = ([shlex.split(line) for line in b.splitlines()] for b in blocks(PAGE, 'bash'))
    for command in training:
        assert main(command[1:]) == 0
    assert len(list(folder.glob('work_dirs/*/seed_*/model.pth'))) == 6
    assert 'mine' in (folder / 'report/report.html').read_text()
    for command in on_checkpoints:  # each in a process that has not imported the head
        result = tiny.run_python('-m', *command)
        assert result.returncode == 0, result.stderr
    assert len(list(folder.glob('results/*.png'))) == 5 and (folder / 'mine.onnx').exists()
    shutil.rmtree(folder / 'work_dirs')  # a gigabyte


def test_the_loss_is_a_focal_loss_on_labelled_pixels_and_joins_the_others(folder):
    model = tiny.build(registered('with_loss.py').model)
    logits, labels = torch.randn(2, 1, 64, 64), torch.tensor([0, 1, 255])[torch.randint(3, (2, 64, 64))]
    known = labels != 255
    expected = sigmoid_focal_loss(logits[:, 0][known], labels[known].float(), alpha=-1, reduction='mean')
    torch.testing.assert_close(model.decode_head.loss_decode[1](logits, labels), expected)
    images = torch.rand(2, 3, 64, 64)
    assert model.losses(images, labels, images).keys() == {'decode.loss_structure', 'decode.loss_mine'}


@pytest.mark.parametrize(
    ('name', 'rates'),
    [
        ('resnet.py', [1e-3]),
        pytest.param('convnext.py', [1e-3, 1e-4], marks=pytest.mark.slow),
        pytest.param('full_vit.py', [1e-3, *(5e-5 * 0.85**n for n in range(13))], marks=pytest.mark.slow),
    ],
)
def test_another_backbone_trains_at_the_rates_that_the_page_gives(name, rates, folder):
    cfg = registered(name)
    model = tiny.build(cfg.model)
    wrapper = build_optim_wrapper(model, cfg.optim_wrapper)
    model.train_step(tiny.batch(), wrapper)
    groups = wrapper.optimizer.param_groups
    assert sorted({group['lr'] for group in groups}, reverse=True) == pytest.approx(rates)
    assert len(wrapper.optimizer.state) == len(list(model.parameters()))


def test_a_degradation_of_ones_own_changes_the_input_and_not_the_target(folder):
    dataset = registered('water.py').train_dataloader.dataset
    sample = registry.DATASETS.build(dataset)[0, 0]
    plain = registry.DATASETS.build(registered('mine.py').train_dataloader.dataset)[0, 0]
    assert torch.equal(sample['data_samples'].gt_clean.data, plain['inputs'].flip(0))
    assert sample['inputs'][2].float().mean() < 0.9 * plain['inputs'][2].float().mean()  # red
    runpy.run_path('make_water.py')
    reds = [read_image(f'{root}/test/images/test-0000.png')[..., 0] for root in ('my_data_water', 'my_data')]
    assert reds[0].mean() < reds[1].mean() / 2


@pytest.mark.slow
def test_a_model_trained_on_ones_own_degradation_is_scored_on_its_copy(folder):
    checkpoint = train(run_config.load_config('water.py'))
    runpy.run_path('make_water.py')
    assert main(['test', str(checkpoint), '--data-root', 'my_data_water']) == 0


def test_mmengines_own_runner_takes_our_dataset_and_metric(folder):
    config = folder / 'segformer.py'
    config.write_text(config.read_text().replace('352', '64').replace('max_iters=2000', 'max_iters=1'))
    scores = runpy.run_path('run_segformer.py')['scores']
    assert scores['my_data/images'] == 5 and 0 < scores['my_data/s_measure'] < 1


def test_the_page_lists_exactly_the_registered_names():
    import mmcos.engine.runner  # noqa: F401

    ours = {
        name
        for parts in vars(registry).values()
        if isinstance(parts, Registry)
        for name, part in parts.module_dict.items()
        if part.__module__.startswith('mmcos.')
    }
    assert set(re.findall(r'`(\w+)`', PAGE.split('## Registered names')[1])) == ours


def test_the_api_page_runs(folder):
    Image.open('my_data/test/images/test-0000.png').save('photo.jpg')
    names = {}
    exec('\n'.join(blocks((tiny.REPO / 'docs/api.md').read_text(), 'python')), names)
    assert names['output'].stages.shape == (2, 5, 64, 64)
    assert not np.any(names['strict'].mask & ~names['prediction'].mask)
    assert names['totals'].summary()['s_measure'] == pytest.approx(
        names['scores']['my_data']['s_measure'], abs=0.01
    )


@pytest.mark.parametrize('path', yaml.safe_load((tiny.REPO / 'model-index.yml').read_text())['Import'])
def test_each_metafile_names_configs_that_exist(path):
    metafile = yaml.safe_load((tiny.REPO / path).read_text())
    (collection,) = metafile['Collections']
    assert (tiny.REPO / collection['README']).is_file() and metafile['Models']
    for model in metafile['Models']:
        cfg = Config.fromfile(tiny.REPO / model['Config'])
        assert cfg.model.type == model['In Collection'] == collection['Name']


def test_every_link_in_the_docs_leads_to_a_file_and_a_heading():
    def headings(page):
        titles = re.findall(r'^#+ (.*)', page.read_text(), re.M)
        return {re.sub(r'[^\w -]', '', title).lower().replace(' ', '-') for title in titles}

    for page in [
        *tiny.REPO.glob('*.md'),
        *tiny.REPO.glob('docs/*.md'),
        *tiny.REPO.glob('configs/*/README.md'),
    ]:
        for path, anchor in re.findall(r'\]\((?!http)([^)#]*)#?([^)]*)\)', page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in headings(target)), (page.name, path, anchor)
