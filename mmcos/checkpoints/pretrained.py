"""Starting from a pretrained backbone, or saying why not."""

from mmengine.config import ConfigDict
from mmseg.models import BaseSegmentor

from mmcos.errors import MmcosError, first_line
from mmcos.nn.loading import watch_loading
from mmcos.settings import typed_parts


def initialise(model: BaseSegmentor) -> None:
    """Run `init_weights`. mmengine only warns when a backbone's file does not fit it."""
    inits = typed_parts(getattr(model.backbone, 'init_cfg', None))
    source = next((init['checkpoint'] for init in inits if init['type'] == 'Pretrained'), None)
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
        kind = str(part['type'])
        if kind in ('TimmEncoder', 'VitPyramid'):
            part['weights'] = None
        elif kind.endswith('TIMMBackbone'):
            part.update(pretrained=False, checkpoint_path='')
        elif isinstance(part.get('pretrained'), str):
            part['pretrained'] = None
        if any(init['type'] == 'Pretrained' for init in typed_parts(part.get('init_cfg'))):
            part['init_cfg'] = None
