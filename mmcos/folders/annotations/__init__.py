"""Reading what annotation tools export. `reading.read_labels` does it; this only tells the format."""

from mmcos.folders.annotations.formats import annotation_format

__all__ = ['annotation_format']
