"""A folder's labels, in whichever format it has them."""

from collections import Counter
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.folders.annotations.coco import read_coco
from mmcos.folders.annotations.formats import VOC_MASKS, Export, find_export
from mmcos.folders.annotations.items import Labelled
from mmcos.folders.annotations.labelme import read_labelme
from mmcos.folders.annotations.masks import read_masks
from mmcos.folders.annotations.photos import Photos
from mmcos.folders.annotations.yolo import read_yolo
from mmcos.folders.layouts import NoDataError
from mmcos.folders.walking import data_files

BOXES_ONLY = (
    'only boxes, and training needs the outline of each object. '
    'Label the objects with polygons or a brush, and export them in a segmentation format'
)


def read_labels(
    root: Path, images: Path | None, labels: Path | None, by_class: bool, scratch: Path
) -> Labelled:
    """Read the labels below `root`, or those at `labels`. Embedded images are unpacked in `scratch`."""
    photos = Photos(root, images or root)
    export = find_export(labels or root)
    found = _read_shapes(export, photos, scratch) if export else None
    if found is None or (not found.items and not found.absent) or _has_only_boxes(found):
        # Boxes are often published beside the masks.
        try:
            found = _read_masks(photos, labels, by_class, export)
        except NoDataError as error:
            if export is None:
                # The lines after the first advise on training.
                raise NoDataError(str(error).splitlines()[0]) from None
            if export.format in ('CVAT XML', 'Label Studio JSON'):
                raise MmcosError(
                    f'{labels or root} holds {export.format}; export it as COCO instead'
                ) from None
            raise MmcosError(
                f'the {export.format} annotations in {labels or root} hold {BOXES_ONLY}'
            ) from None
    if not found.items:
        raise MmcosError(
            f'no image was found for {name_some(found.absent)}; name the folder of photos with --images'
        )
    if found.format == 'COCO' and not found.labels():
        raise MmcosError(
            f'the COCO annotations in {labels or root} hold no objects. '
            'If they were painted in Label Studio, export them as "Brush labels to COCO"'
        )
    counts = Counter(
        item.image.resolve() if found.format == 'labelme' else item.image for item in found.items
    )
    if twice := next((image for image, count in counts.items() if count > 1), None):
        origins = sorted({item.origin for item in found.items if item.image.samefile(twice)})
        # Label Studio lists a photo once for each person who labelled it.
        cure = 'choose one with --masks' if len(origins) > 1 else 'keep one annotation of each photo'
        raise MmcosError(f'{twice} is labelled more than once in {name_some(origins)}; {cure}')
    found.unreadable = photos.unreadable
    return found


def _read_shapes(export: Export, photos: Photos, scratch: Path) -> Labelled | None:
    if export.format == 'labelme':
        return read_labelme(export, photos, scratch)
    reader = {'COCO': read_coco, 'YOLO': read_yolo}.get(export.format)
    return reader(export, photos) if reader else None


def _read_masks(photos: Photos, labels: Path | None, by_class: bool, export: Export | None) -> Labelled:
    is_voc = export is not None and export.format == 'VOC'
    if (labels and labels.is_file()) or (labels is None and photos.folder != photos.root and not is_voc):
        raise NoDataError('found no annotations; name the folder of masks with --masks')
    files = list(dict.fromkeys(data_files(photos.root) + (data_files(labels) if labels else [])))
    mask_dir = None if is_voc and labels and labels.name != VOC_MASKS else labels
    if mask_dir and photos.folder == photos.root != mask_dir and mask_dir.is_relative_to(photos.root):
        raise NoDataError('--masks needs --images too, to name the folder of photos')
    found = read_masks(files, photos, mask_dir, by_class)
    if not found.items and not found.absent:
        raise NoDataError(f'{labels or photos.root} holds no masks')
    return found


def _has_only_boxes(found: Labelled) -> bool:
    shapes = [shape for item in found.items for shape in item.shapes]
    return bool(shapes) and all(shape.is_box for shape in shapes)
