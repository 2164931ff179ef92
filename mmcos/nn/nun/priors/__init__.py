"""The pretrained priors of the NUN paper. Each imports its optional library only when it is built."""

from mmcos.nn.nun.priors.daclip import DACLIPPrompt
from mmcos.nn.nun.priors.iqa import PyIQAQuality

__all__ = ['DACLIPPrompt', 'PyIQAQuality']
