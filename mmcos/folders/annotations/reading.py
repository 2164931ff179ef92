"""A folder's labels, in whichever format it has them."""

import re
from collections import Counter
from pathlib import Path

from mmcos.errors import MmcosError, name_some
from mmcos.folders.annotations.assumptions import DrawSettings, assume
from mmcos.folders.annotations.class_masks import TABLE_NAMES
from mmcos.folders.annotations.coco import read_coco
from mmcos.folders.annotations.cvat import read_cvat
from mmcos.folders.annotations.formats import VOC_MASKS, Export
from mmcos.folders.annotations.items import Labelled, Notice
from mmcos.folders.annotations.label_studio import read_label_studio
from mmcos.folders.annotations.labelme import read_labelme
from mmcos.folders.annotations.masks import read_masks
from mmcos.folders.annotations.photos import Photos
from mmcos.folders.annotations.voc import read_voc_boxes
from mmcos.folders.annotations.yolo import read_yolo
from mmcos.folders.layouts import NoDataError
from mmcos.folders.provenance import PROVENANCE
from mmcos.folders.walking import data_files

BOXES_ONLY = (
    'only boxes or keypoints, and training needs the outline of each object. Add --from-boxes to have a model '
    'draw the outlines or, if the objects fill their boxes, --fill-boxes'
)
# The types in which tools save labels. Plain text is left out, as it is more often a note.
_LABEL_TYPES = re.compile(r'\.((nd|geo)?json|jsonl|xml|[ct]sv|np[yz]|mat|roi)', re.I)
_FORMATS = "Formats that are read: labelme, CVAT's XML, Label Studio's JSON, COCO, YOLO, Pascal VOC and masks"


def read_labels(
    root: Path,
    images: Path | None,
    labels: Path | None,
    by_class: bool,
    scratch: Path,
    drawing: DrawSettings | None = None,
) -> Labelled:
    """Read the labels below `root`, or those at `labels`. Embedded images are unpacked in `scratch`."""
    drawing, place = drawing or DrawSettings(), labels or root
    photos, export = Photos(root, images or root), Export.at(place)
    found = _read_shapes(export, photos, scratch, drawing)
    kinds = {shape.kind for item in found.items for shape in item.shapes} if found else set()
    if found is None or (found.items and kinds <= {'box'} and not (kinds and drawing.from_boxes)):
        # Boxes are often published beside the masks.
        try:
            found = _read_masks(photos, labels, by_class, export)
        except NoDataError as error:
            raise _no_outlines(place, export, found, error) from None
        assume(found, drawing)
    if not found.items:
        raise MmcosError(
            f'no image was found for {name_some(found.missing())}; name the folder of photos with --images'
        )
    _require_one_label_each(found)
    read = {item.origin for item in found.items} | {origin for _, origin in found.absent}
    unread = [path for path in _label_files(export) if path not in read]
    found.notices += [
        Notice(
            'Left out labels whose image is missing', found.missing(), 'If it lies elsewhere, add --images'
        ),
        photos.unreadable(),
        Notice(
            'Did not read files that may hold labels', unread, f'--masks names others to read. {_FORMATS}'
        ),
    ]
    return found


def _read_shapes(export: Export, photos: Photos, scratch: Path, drawing: DrawSettings) -> Labelled | None:
    readers = {
        'labelme': lambda: read_labelme(export, photos, scratch),
        'CVAT XML': lambda: read_cvat(export, photos),
        'Label Studio JSON': lambda: read_label_studio(export, photos),
        'COCO': lambda: read_coco(export, photos, drawing.frame == 'upright'),
        'YOLO': lambda: read_yolo(export, photos),
    }
    name = export.format or ''
    if drawing.from_boxes or (drawing.fill_boxes and name == 'VOC XML'):
        readers['VOC XML'] = lambda: read_voc_boxes(export, photos)
        name = next(filter(export.of, readers), '')
    if name not in readers:
        return None
    found = readers[name]()
    assume(found, drawing)
    return found if found.items or found.absent else None


def _read_masks(photos: Photos, labels: Path | None, by_class: bool, export: Export) -> Labelled:
    is_voc = export.format == 'VOC'
    if labels and labels.is_file():
        raise NoDataError(f'{labels} holds no masks')
    if labels is None and photos.folder != photos.root and not is_voc:
        raise NoDataError('found no annotations; name the folder of masks with --masks')
    files = list(dict.fromkeys([*(data_files(photos.root) if labels else []), *export.files]))
    mask_dir = None if is_voc and labels and labels.name != VOC_MASKS else labels
    if mask_dir and photos.folder == photos.root != mask_dir and mask_dir.is_relative_to(photos.root):
        raise NoDataError('--masks needs --images too, to name the folder of photos')
    found = read_masks(files, photos, mask_dir, by_class)
    if not found.items and not found.absent:
        raise NoDataError(f'{labels or photos.root} holds no masks')
    return found


def _no_outlines(place: Path, export: Export, found: Labelled | None, no_masks: NoDataError) -> MmcosError:
    """Why a folder with no masks has no other labels to draw."""
    if export.format == 'CVAT video XML':
        return MmcosError(f'{place} holds tracks from CVAT; export them as "CVAT for images"')
    if export.format == 'VOC XML':
        return MmcosError(f'the VOC XML annotations in {place} hold {BOXES_ONLY}')
    if found and found.labels():
        return MmcosError(f'the {found.format} annotations in {place} hold {BOXES_ONLY}')
    if found:
        return MmcosError(
            f'the {found.format} annotations in {place} hold no objects. Export brush strokes from Label Studio '
            'as "JSON", and polylines from CVAT as "CVAT for images"'
        )
    unread = _label_files(export) + [path for path in export.files if path.suffix.lower() == '.txt']
    if not unread:
        return no_masks
    return NoDataError(
        f'{no_masks}\n  Not read, as the format is unknown: {name_some(unread)}.\n  {_FORMATS}.'
    )


def _label_files(export: Export) -> list[Path]:
    known = (*TABLE_NAMES, PROVENANCE)
    return [
        path
        for path, kind in export.files.items()
        if kind == 'YOLO' or (_LABEL_TYPES.fullmatch(path.suffix) and path.name not in known)
    ]


def _require_one_label_each(found: Labelled) -> None:
    counts = Counter(
        item.image.resolve() if found.format == 'labelme' else item.image for item in found.items
    )
    if twice := next((image for image, count in counts.items() if count > 1), None):
        origins = sorted({item.origin for item in found.items if item.image.samefile(twice)})
        # Label Studio lists a photo once for each person who labelled it.
        cure = 'choose one with --masks' if len(origins) > 1 else 'keep one annotation of each photo'
        raise MmcosError(f'{twice} is labelled more than once in {name_some(origins)}; {cure}')
