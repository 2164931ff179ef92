"""Which images made a model."""

from mmcos.checkpoints.format import Record, stored_setting
from mmcos.errors import MmcosError
from mmcos.folders.copies import fingerprints
from mmcos.folders.splits import all_pairs, split_pairs


def trained_images(record: Record) -> list[str]:
    """Their fingerprints."""
    if 'trained_on' in record:
        return record['trained_on']
    # Format 1 names only the folder, which may be gone.
    dataset = stored_setting(record, 'train_dataloader', 'dataset')
    if dataset.get('type') != 'ConcealedDataset':
        return []
    try:
        sets = split_pairs(dataset['data_root'], dataset.get('task', 'custom'), val_fraction=0)
        return fingerprints([pair.image for pair in all_pairs(sets)])
    except MmcosError:
        return []


def seen_images(record: Record) -> list[str]:
    """Those that trained the model, and those that chose it."""
    return [*trained_images(record), *record.get('validated_on', ())]
