"""The one table of what `mmcos predict` writes."""

# Beside each photo's map, on request.
PICTURES = {
    'mask': 'the binary mask',
    'overlay': 'the photo with the object marked',
    'cutout': 'the object, with the probability as alpha',
    'restored': "NUN's restored photo, or video",
    'polygons': 'outlines of few points, for labelme. objects.json then has such outlines too, for CVAT',
}
# What follows a video's name, for those of them that it can have beside its overlay.
OF_VIDEOS = {'mask': '_mask/*.png', 'restored': '_restored.mp4'}
TABLES = {
    'images.csv': 'a verdict for each photo and frame',
    'objects.csv': 'a row for each object',
    'objects.json': "the photos' objects, as COCO",
    'events.csv': "a row for each of a video's tracks",
    'folders.csv': 'the photos and the finds of each folder',
    'gallery.html': 'a page of the finds, the surest first',
}


def picture_name(stem: str, kind: str | None = None) -> str:
    """Of the map, or of one of the `PICTURES`."""
    if kind == 'polygons':
        return f'polygons/{stem}.json'
    return f'{stem}.png' if kind is None else f'{stem}_{kind}.png'
