"""Giving each label its photo. Labels are judged together, so that one whose photo is gone takes no namesake."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

from mmcos.folders.annotations.items import Item, Labelled, Notice
from mmcos.folders.annotations.photos import Match, Photos, own_names, path_parts
from mmcos.folders.content import holds_masks
from mmcos.imaging.decoding import JPEG_SUFFIXES

# A photo's path as a label file has it, and the item that awaits that photo.
Claim = tuple[str, Item]
_ABSOLUTE = re.compile(r'[\\/]|\w+:')


def settle(format: str, claims: Sequence[Claim], photos: Photos, placed: Sequence[Item] = ()) -> Labelled:
    """Every claim with its photo, and the photos that are left over. `placed` items have theirs already."""
    found, moved = Labelled(format, list(placed)), []
    for (written, item), image in zip(claims, claimed_photos(claims, photos)):
        if image is None:
            found.absent.append((written, item.origin))
            continue
        found.items.append(replace(item, image=image, split=item.split or photos.split(image)))
        if _is_same_batch(written, item.origin, image, photos) is False:
            moved.append(f'{image} for {written}')
    used = {item.image.resolve() for item in found.items}
    kinds, masks = defaultdict(list), []
    for path in photos.paths:
        if path.resolve() not in used:
            kinds[path.parent, path.suffix.lower()].append(path)
    for (_, suffix), paths in kinds.items():
        if suffix not in JPEG_SUFFIXES and holds_masks(paths):  # as an earlier conversion leaves them
            masks += paths
        else:
            found.unlabelled += map(photos.unlabelled, paths)
    found.notices += [
        Notice('Matched labels to photos in a folder of another name', moved, 'If wrongly, add --images'),
        Notice('Left out pictures that look like masks', masks, 'To read them, add --images and --masks'),
    ]
    return found


def claimed_photos(claims: Sequence[Claim], photos: Photos) -> list[Path | None]:
    groups: dict[Hashable, dict[int, Match]] = defaultdict(dict)
    taken, strays = set(), set()
    for index, (written, item) in enumerate(claims):
        if match := photos.find(written, item.origin, item.split):
            groups[item.origin.parent, item.split, tuple(path_parts(written)[:-1])][index] = match
            if same := _is_same_batch(written, item.origin, match.path, photos):
                taken.add(match.path.parent)
            elif same is False:
                strays.add(index)
    images: list[Path | None] = [None] * len(claims)
    for group in groups.values():
        # Labels that name one folder mean one folder: that which fits them best. Split files may have been
        # drawn anew from folders of other splits, unless those repeat names.
        by_split = any(match.has_namesake for match in group.values())
        fits = {match.path: (match.fit, by_split and match.in_split) for match in group.values()}
        best = max(fits.values())
        homes = {path.parent for path, fit in fits.items() if fit == best}
        for index, match in group.items():
            # Photos get moved from another machine, or to `--images`, but not to where other labels point.
            may_move = _ABSOLUTE.match(claims[index][0]) or photos.folder != photos.root
            folder = match.path.parent
            if folder in homes and (index not in strays or (may_move and folder not in taken)):
                images[index] = match.path
    return images


def _is_same_batch(written: str, origin: Path, image: Path, photos: Photos) -> bool | None:
    """Whether a photo lies in the folder that its label names. None if either side names none."""
    stated = own_names(path_parts(written)[:-1])
    if stated and stated[-1] in own_names(image.parts[:-1]):
        return True
    shared = next((n for n, (a, b) in enumerate(zip(image.parts, origin.parts)) if a != b), 0)
    return False if stated and own_names(image.parts[max(shared, len(photos.folder.parts)) : -1]) else None
