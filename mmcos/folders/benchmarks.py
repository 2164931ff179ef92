"""What is known of each task's public sets: names, sizes, layout and source."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Task:
    layout: str
    source: str = ''
    # Pairs in each published set.
    train: dict[str, int] = field(default_factory=dict)
    test: dict[str, int] = field(default_factory=dict)


_COD_TEST = {'CAMO': 250, 'CHAMELEON': 76, 'COD10K': 2026, 'NC4K': 4121}
_COD_TEST_LAYOUT = 'TestDataset/{CAMO,CHAMELEON,COD10K,NC4K}/{Imgs,GT}'

TASKS = {
    'cod': Task(
        f'TrainDataset/{{Imgs,GT}} and {_COD_TEST_LAYOUT}, or the COD10K-v3 and CAMO downloads',
        'https://github.com/GewelsJI/SINet-V2',
        {'TrainDataset': 4040, 'TrainValDataset': 4040, 'COD10K': 3040, 'CAMO': 1000},
        _COD_TEST,
    ),
    'polyp': Task(
        'TrainDataset/{images,masks} and TestDataset/{Kvasir,CVC-ClinicDB,...}/{images,masks}',
        'https://github.com/DengPingFan/PraNet',
        {'TrainDataset': 1450},
        {'CVC-300': 60, 'CVC-ClinicDB': 62, 'CVC-ColonDB': 380, 'ETIS-LaribPolypDB': 196, 'Kvasir': 100},
    ),
    'glass': Task(
        '{train,test}/{image,mask}', 'https://github.com/Mhaiyang/CVPR2020_GDNet', train={'GDD': 2980}
    ),
    'defect': Task(
        'Positive/{Imgs,GT} or {Image,GroundTruth}',
        'https://github.com/DengPingFan/CSU',
        test={'CDS2K': 1330},
    ),
    'salient': Task(
        'DUTS-TR/DUTS-TR-{Image,Mask} and DUTS-TE/DUTS-TE-{Image,Mask}',
        'http://saliencydetection.net/duts',
        {'DUTS-TR': 10553},
        {'DUTS-TE': 5019},
    ),
    'scribble': Task(
        f'train/{{Image,Scribble}} and {_COD_TEST_LAYOUT}',
        'https://github.com/dddraxxx/Weakly-Supervised-Camouflaged-Object-Detection-with-Scribble-Annotations',
        {'S-COD': 4040},
        _COD_TEST,
    ),
    'custom': Task('{images,masks} or {train,test}/{images,masks}, or x.jpg beside x_mask.png'),
}

# Sets with no training split, wherever they lie.
TEST_ONLY = ('CHAMELEON', 'NC4K', 'CVC-300', 'CVC-ColonDB', 'ETIS-LaribPolypDB', 'CDS2K')
# Training sets that already hold several others.
BUNDLES = ('TrainDataset', 'TrainValDataset')
# Half of the COD10K download is empty scenes, named so, which no published result includes.
EMPTY_SCENE_PREFIX = 'COD10K-NonCAM-'
KNOWN_SETS = {name.lower(): name for task in TASKS.values() for name in (*task.train, *task.test)}


def is_public(name: str) -> bool:
    """Whether a test set is a public benchmark, whose official list is scored whole."""
    return name.lower() in KNOWN_SETS and name not in BUNDLES
