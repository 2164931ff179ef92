"""Reading what annotation tools export."""

from mmcos.folders.annotations.formats import annotation_format

__all__ = ['annotation_format']
