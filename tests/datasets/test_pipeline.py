import shutil
from unittest.mock import Mock

import cv2
import numpy as np
import pytest
import torch
from mmengine.registry import init_default_scope
from mmseg.registry import DATASETS
from PIL import Image, ImageEnhance

from mmcos.apis.run_config import load_config
from mmcos.cli import main
from mmcos.datasets.batches import SeededSampler
from mmcos.datasets.concealed import ConcealedDataset
from mmcos.datasets.degrading import Degrade
from mmcos.datasets.enhancing import RandomEnhance
from mmcos.errors import MmcosError
from mmcos.imaging.reading import read_image
from mmcos.imaging.synthetic import write_camouflage_set
from mmcos.imaging.writing import write_image
from tests import tiny


def dataset(root, split, config='nun_pvtv2_custom', **data):
    tiny.init_default_scope('mmseg')
    cfg = load_config(config, data_root=str(root), **{'size': 64, **data})
    return DATASETS.build(cfg[f'{split}_dataloader'].dataset)


def names(data):
    return {data.get_data_info(index)['img_path'] for index in range(len(data))}


def red_where_the_mask_is(root, size=(600, 800), clean=False):
    mask = np.zeros(size, np.uint8)
    cv2.ellipse(mask, (size[1] // 3, size[0] // 3), (size[1] // 4, size[0] // 5), 20, 0, 360, 255, -1)
    photo = np.dstack([mask, mask * 0, mask * 0])
    write_image(root / 'images/a.jpg', photo // 2 if clean else photo)
    write_image(root / 'masks/a.png', mask)
    if clean:
        write_image(root / 'clean/a.jpg', photo)


def test_validation_is_a_held_out_slice_of_the_training_set(generated):
    options = dict(data_root=generated, val_fraction=0.3, val_at_least=1)
    train, val = (names(ConcealedDataset(split=split, **options)) for split in ('train', 'val'))
    assert val and not train & val
    assert train | val == set(map(str, (generated / 'train/images').iterdir()))
    assert len(ConcealedDataset(generated, split='val')) == 0
    assert names(ConcealedDataset(generated, leave_out=list(val))) == train


def test_a_share_of_the_samples_may_stay_clean(photo):
    np.random.seed(0)
    step = Degrade(['haze', 'haze', 'haze', 'none'])
    samples = [step(dict(img=photo, img_path='a.jpg', seg_map_path='a.png')) for _ in range(200)]
    assert 35 < sum(np.array_equal(sample['img'], sample['clean']) for sample in samples) < 65


@pytest.mark.parametrize('real_pairs', [False, True])
def test_augmentation_keeps_mask_and_clean_target_aligned(tmp_path, real_pairs):
    red_where_the_mask_is(tmp_path, clean=real_pairs)
    data = dataset(tmp_path, 'train', degradation='combined', size=96)
    data.pipeline.transforms = [t for t in data.pipeline.transforms if not isinstance(t, RandomEnhance)]
    for seed in range(20):
        packed = data[0, seed]
        mask, clean = packed['data_samples'].gt_sem_seg.data[0], packed['data_samples'].gt_clean.data
        assert set(mask.unique().tolist()) == {0, 1}
        assert ((clean[0] > 127) != mask).sum() < 0.03 * mask.sum()
        # A real pair is left as it is, and anything else is degraded.
        assert ((packed['inputs'].flip(0) - clean / 2).abs().mean() < 1) == real_pairs


def test_a_sample_follows_from_its_seed(generated):
    data = dataset(generated, 'train', degradation='combined')
    assert torch.equal(data[0, 5]['inputs'], data[0, 5]['inputs'])
    assert not torch.equal(data[0, 5]['inputs'], data[0, 6]['inputs'])


def test_test_images_are_degraded_as_the_command_degrades_them(generated, tmp_path):
    assert main(['degrade', str(generated), str(tmp_path / 'dark'), '--preset', 'low-light']) == 0
    ours, written = (
        dataset(generated, 'test', degradation='low-light', size=80),
        dataset(tmp_path / 'dark', 'test', size=80),
    )
    assert all(torch.equal(ours[index]['inputs'], written[index]['inputs']) for index in range(len(ours)))


def test_a_test_mask_keeps_its_size(tmp_path):
    red_where_the_mask_is(tmp_path)
    assert dataset(tmp_path, 'test')[0]['data_samples'].gt_sem_seg.shape == (600, 800)


def test_scribbles_leave_unlabelled_pixels_ignored(generated, tmp_path):
    shutil.copytree(generated / 'train/images', tmp_path / 'train/Image')
    strokes = np.zeros((80, 80), np.uint8)
    strokes[36:44, 20:60], strokes[50:58, 20:60] = 1, 2
    for image in (tmp_path / 'train/Image').iterdir():
        write_image(tmp_path / f'train/Scribble/{image.stem}.png', strokes)
    data = dataset(tmp_path, 'train', 'nun_pvtv2_scod')
    for seed in range(12):
        labels = data[0, seed]['data_samples'].gt_sem_seg.data
        assert labels.unique().tolist() == [0, 1, 255] and (labels == 255).float().mean() > 0.8


def test_enhancement_matches_pillow(generated):
    photo = Image.fromarray(read_image(next((generated / 'train/images').iterdir())))
    factors = dict(Brightness=1.2, Contrast=0.7, Color=1.5, Sharpness=2.0)
    ours = RandomEnhance(*((factor, factor) for factor in factors.values()))(
        dict(img=np.array(photo)[..., ::-1])
    )
    for name, factor in factors.items():
        photo = getattr(ImageEnhance, name)(photo).enhance(factor)
    assert np.abs(ours['img'][..., ::-1].astype(int) - np.array(photo))[1:-1, 1:-1].mean() < 2


def test_an_unknown_degradation_lists_the_known_ones():
    with pytest.raises(MmcosError, match='low-light'):
        Degrade('fog')


def test_testing_reads_with_the_shared_reader(real_data, tmp_path):
    for suffix in ('tif', 'png'):
        for folder, name in (('images', '1'), ('masks', '1_mask')):
            (tmp_path / suffix / folder).mkdir(parents=True)
            shutil.copy(real_data / f'clinicdb-tiff/{name}.{suffix}', tmp_path / suffix / folder)
    tiff, png = (dataset(tmp_path / suffix, 'test')[0] for suffix in ('tif', 'png'))
    assert torch.equal(tiff['inputs'], png['inputs'])
    # The two masks were saved apart, and differ in a few edge pixels.
    assert (tiff['data_samples'].gt_sem_seg.data != png['data_samples'].gt_sem_seg.data).sum() < 20


def test_a_grey_night_frame_is_restored_to_grey(photo):
    kinds = set()
    for seed in range(20):
        result = Degrade('night', seed=seed)(dict(img=photo, img_path='a.png', seg_map_path=None))
        kinds.add((np.diff(result['img']).any(), np.diff(result['clean']).any()))
    assert kinds == {(True, True), (False, False)}


def test_a_large_photo_is_decoded_once_for_several_tiles_wherever_a_run_resumes(tmp_path, monkeypatch):
    write_camouflage_set(tmp_path, train=3, test=1, size=80, seed=0)
    monkeypatch.setattr('mmcos.datasets.concealed.read_header', lambda path: Mock(size=(2000, 2000)))
    monkeypatch.setattr('mmcos.datasets.loading.read_image', decode := Mock(wraps=read_image))
    steps = [dict(type=kind) for kind in ('LoadImage', 'LoadMask')] + [dict(type='RandomTile', size=(32, 32))]
    init_default_scope('mmseg')

    def tiles(span):
        dataset = ConcealedDataset(tmp_path, val_fraction=0, pipeline=steps)
        sampler = SeededSampler(dataset, seed=0)
        sampler.span = span
        return [dataset[draw]['img'].tobytes() for draw in sampler]

    whole = tiles(range(512))
    assert decode.call_count == 512 / 4 and len(set(whole)) > 480
    assert tiles(range(100, 300)) == whole[100:300]
    decode.reset_mock()
    assert len(tiles(range(3))) == decode.call_count  # a short run still sees every photo
