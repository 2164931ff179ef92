"""Starting from a pretrained backbone, or saying why not."""

from mmengine.config import ConfigDict
from mmseg.models import BaseSegmentor, TIMMBackbone

from mmcos.errors import MmcosError, first_line
from mmcos.models.backbones import TimmEncoder, VitPyramid
from mmcos.nn.loading import watch_loading
from mmcos.runs import is_a, typed_parts


def initialise(model: BaseSegmentor) -> None:
    """Run `init_weights`. mmengine only warns when a backbone's file does not fit it."""
    source = _file_in(getattr(model.backbone, 'init_cfg', None))
    if source is None:
        model.init_weights()
        return
    try:
        with watch_loading(model.backbone) as loaded:
            model.init_weights()
        loaded.refuse_missing(model.backbone)
    except Exception as error:
        raise MmcosError(
            f'Could not load the pretrained weights {source} ({first_line(error)}). '
            'Name a local file with --cfg-options model.backbone.init_cfg.checkpoint=FILE.'
        ) from error


def skip_pretrained(model: ConfigDict) -> None:
    """A checkpoint is about to replace every weight, so fetch none."""
    for part in typed_parts(model):
        if is_a(part, TimmEncoder, VitPyramid):
            part['weights'] = None
        elif is_a(part, TIMMBackbone, 'mmpretrain.TIMMBackbone'):
            part.update(pretrained=False, checkpoint_path='')
        elif isinstance(part.get('pretrained'), str):
            part['pretrained'] = None
        if _file_in(part.get('init_cfg')):
            part['init_cfg'] = None


def _file_in(init_cfg: object) -> str | None:
    """The checkpoint that a part starts from."""
    return next((init['checkpoint'] for init in typed_parts(init_cfg) if init.get('checkpoint')), None)
