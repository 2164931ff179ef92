import pytest

from mmcos.errors import MmcosError
from mmcos.folders.checking import notices, unused_notices
from mmcos.folders.layouts import DataFolder


def pairs(folder, images, masks, *names):
    return [f'{folder}/{file}' for name in names for file in (f'{images}/{name}.jpg', f'{masks}/{name}.png')]


def cod10k(folder):
    files = [f'{folder}/Train/GT_Edge/COD10K-CAM-1.png']
    files += pairs(f'{folder}/Train', 'Image', 'GT_Object', 'COD10K-CAM-1', 'COD10K-NonCAM-2')
    return files + pairs(f'{folder}/Test', 'Image', 'GT_Object', 'COD10K-CAM-3', 'COD10K-NonCAM-4')


def camo(folder):
    return pairs(folder, 'Images/Train', 'GT', 'a') + pairs(folder, 'Images/Test', 'GT', 'b')


def found(root, task, split):
    sets = DataFolder(root, task).pairings(split)
    assert not any(pairing.orphans or pairing.spare_masks for pairing in sets.values())
    return {name: [pair.name for pair in pairing.pairs] for name, pairing in sets.items()}


BUNDLE = pairs('TrainDataset', 'Imgs', 'GT', 'a') + pairs('TestDataset/CAMO', 'Imgs', 'GT', 'b')
DUTS = pairs('DUTS-TR', 'DUTS-TR-Image', 'DUTS-TR-Mask', 'a') + pairs(
    'DUTS-TE', 'DUTS-TE-Image', 'DUTS-TE-Mask', 'b'
)
A, B = ['a'], ['b']
LAYOUTS = {
    'bundle': ('cod', BUNDLE, {'TrainDataset': A}, {'CAMO': B}),
    'older bundle': (
        'cod',
        pairs('x/TrainValDataset', 'Image', 'GT', 'a') + pairs('x/TestDataset/NC4K', 'Image', 'GT', 'b'),
        {'TrainValDataset': A},
        {'NC4K': B},
    ),
    'COD10K as root': ('cod', cod10k('.'), {'COD10K': ['COD10K-CAM-1']}, {'COD10K': ['COD10K-CAM-3']}),
    'CAMO as root': ('cod', camo('.'), {'CAMO': A}, {'CAMO': B}),
    'downloads side by side': (
        'cod',
        cod10k('COD10K-v3') + camo('CAMO-V.1.0-CVPR2019') + pairs('NC4K', 'Imgs', 'GT', 'c') + DUTS,
        {'CAMO': A, 'COD10K': ['COD10K-CAM-1']},
        {'CAMO': B, 'COD10K': ['COD10K-CAM-3'], 'NC4K': ['c']},
    ),
    'polyp': (
        'polyp',
        pairs('TrainDataset', 'image', 'mask', 'a') + pairs('TestDataset/CVC-300', 'images', 'masks', 'b'),
        {'TrainDataset': A},
        {'CVC-300': B},
    ),
    'glass': (
        'glass',
        pairs('train', 'image', 'mask', 'a') + pairs('test', 'image', 'mask', 'b'),
        {'GDD': A},
        {'GDD': B},
    ),
    'salient': ('salient', DUTS, {'DUTS-TR': A}, {'DUTS-TE': B}),
    'scribble': ('scribble', pairs('train', 'Image', 'Scribble', 'a') + BUNDLE, {'S-COD': A}, {'CAMO': B}),
    'own, undivided': ('custom', pairs('.', 'Images', 'Masks', 'a'), {'root': A}, {'root': A}),
    'own, nested': ('custom', pairs('.', 'images/x', 'masks/x', 'a'), {'root': ['x/a']}, {'root': ['x/a']}),
    'own, mmseg style': (
        'custom',
        pairs('.', 'img_dir/train', 'ann_dir/train', 'a') + pairs('.', 'img_dir/val', 'ann_dir/val', 'b'),
        {'root': A},
        {'root': B},
    ),
    'own, several test sets': (
        'custom',
        pairs('.', 'train', 'train', 'a')
        + pairs('test', 'day', 'day', 'b')
        + pairs('test', 'dusk', 'dusk', 'b'),
        {'root': A},
        {'day': B, 'dusk': B},
    ),
    'own, by kind': (
        'custom',
        pairs('crack', 'Imgs', 'Imgs', 'a') + pairs('free', 'Imgs', 'Imgs', 'a'),
        {'root': ['crack/Imgs/a', 'free/Imgs/a']},
        {'root': ['crack/Imgs/a', 'free/Imgs/a']},
    ),
}


@pytest.mark.parametrize('layout', LAYOUTS)
def test_downloads_work_as_they_are(touch, layout):
    task, files, train, test = LAYOUTS[layout]
    root = touch(*(f'root/{file}' for file in files)) / 'root'
    assert found(root, task, 'train') == train
    assert found(root, task, 'test') == test
    assert DataFolder(root, task).is_undivided() == (train == test)


@pytest.mark.parametrize(
    'files',
    [
        pairs('Positive', 'Imgs', 'GT', 'a') + pairs('Negative', 'Imgs', 'GT', 'b'),
        pairs('.', 'Image', 'GroundTruth', 'a'),
    ],
)
def test_defects_are_for_testing_only(touch, files):
    root = touch(*files)
    assert found(root, 'defect', 'test') == {'CDS2K': A}
    with pytest.raises(MmcosError, match='testing only'):
        DataFolder(root, 'defect').pairings('train')


@pytest.mark.parametrize('task', ['cod', 'custom'])
@pytest.mark.parametrize(
    'folder', ['bundle/TestDataset', 'bundle/TestDataset/CAMO', 'raw/Test', 'own/test/day', 'loose']
)
def test_a_test_split_never_trains(touch, task, folder):
    files = [f'bundle/{file}' for file in BUNDLE] + cod10k('raw')
    files += pairs('own/train', 'images', 'masks', 'a') + pairs('own/test/day', 'images', 'masks', 'b')
    files += pairs('loose/CAMO', 'Imgs', 'GT', 'a') + pairs('loose/NC4K', 'Imgs', 'GT', 'b')
    root = touch(*files) / folder
    assert DataFolder(root, task).pairings('test')
    with pytest.raises(MmcosError, match='only test data'):
        DataFolder(root, task).pairings('train')


def test_a_scratch_folder_called_test_is_no_split(touch):
    assert found(touch(*pairs('test/mine', 'images', 'masks', 'a')) / 'test/mine', 'custom', 'train')


def test_a_training_split_is_not_scored_in_place_of_a_test_split(touch):
    with pytest.raises(MmcosError, match='only training data'):
        DataFolder(touch(*pairs('train', 'images', 'masks', 'a'))).pairings('test')


@pytest.mark.parametrize('split', ['train', 'test'])
def test_two_copies_of_a_set_are_refused(touch, split):
    with pytest.raises(MmcosError, match='more than one copy'):
        DataFolder(touch(*BUNDLE, *camo('CAMO')), 'cod').pairings(split)


def test_clean_counterparts(touch):
    root = touch(*pairs('train', 'images', 'masks', 'a'), 'train/clean/a.png')
    (pairing,) = DataFolder(root).pairings('train').values()
    assert pairing.pairs[0].clean == root / 'train/clean/a.png'


@pytest.mark.parametrize('folder', ['.', 'absent'])
def test_no_data_says_what_to_do(tmp_path, folder):
    with pytest.raises(MmcosError, match='(?s)TrainDataset/{Imgs,GT}.*https://'):
        DataFolder(tmp_path / folder, 'cod').pairings('train')


def test_notices(touch):
    complete = pairs('TestDataset/CHAMELEON', 'Imgs', 'GT', *map(str, range(76)))
    root = touch(*BUNDLE, *complete, *pairs('extra', 'Imgs', 'GT', 'c'))
    absent, count = notices(root, 'cod', 'test', DataFolder(root, 'cod').pairings('test'))
    assert 'skipped: COD10K, NC4K' in absent
    assert count == 'CAMO has 1 test pairs; the published set has 250.'
    assert str(root / 'extra') in unused_notices(DataFolder(root, 'cod'))[0]


@pytest.mark.parametrize(
    'folder, task, split, sizes',
    [
        ('cod', 'custom', 'train', {'TrainDataset': 1280}),
        ('cod', 'custom', 'test', {'CAMO': 248, 'COD10K': 197}),
        ('tiles', 'custom', 'train', {'tiles': 534}),
        ('cracks', 'custom', 'test', {'cracks': 29}),
        ('polyp', 'polyp', 'train', {'TrainDataset': 1450}),
        ('polyp', 'polyp', 'test', {'CVC-ClinicDB': 62, 'Kvasir': 100}),
        ('cod10k-sample', 'cod', 'train', {'cod10k-sample': 30}),
        ('magnetic-tile', 'custom', 'train', {'magnetic-tile': 45}),
        ('magnetic-tile/MT_Crack', 'custom', 'test', {'MT_Crack': 15}),
    ],
)
def test_real_folders(real_data, folder, task, split, sizes):
    assert {name: len(names) for name, names in found(real_data / folder, task, split).items()} == sizes
