"""A backbone and a binary head, on tensors alone. mmseg's methods are thin adapters over those."""

from collections.abc import Mapping, Sequence

import torch
from mmcv.cnn.bricks import DropPath
from mmengine.config import ConfigDict
from mmengine.logging import MessageHub
from mmengine.structures import PixelData
from mmseg.models import EncoderDecoder
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from mmseg.structures import SegDataSample
from mmseg.utils import add_prefix
from torch import Tensor, nn

from mmcos.errors import MmcosError
from mmcos.models.data_preprocessor import announce_normalisation, normalise, pad_for_test, to_images
from mmcos.models.heads import BinaryHead
from mmcos.models.samples import binary_logits, meta_of, samples_of, targets_of
from mmcos.models.supervision import criteria_of, gives_one_map, supervise
from mmcos.nn.capturable import DRAWN_AHEAD
from mmcos.nn.interface import FastPart, Output, begin_step
from mmcos.nn.layers import resize
from mmcos.nn.losses import feature_loss
from mmcos.nn.norm import freeze_other_norms, share_norms

Part = Mapping[str, object]
Features = Sequence[Tensor]
Samples = Sequence[SegDataSample] | None
DRAWN_AHEAD[DropPath] = ('drop_prob', 1)  # that of OpenMMLab's backbones, which mmcos.nn may not import


@MODELS.register_module()
class Segmentor(EncoderDecoder, FastPart):
    """Takes the arguments and the weights of mmseg's `EncoderDecoder`. The head needs no `in_channels`.

    Args:
        clean_teacher: in training, also segment the clean image, and pull the features of the degraded
            one towards its features.
        shared_norms: treat BatchNorm as NUN must, so that a baseline differs from it by the unfolding alone.
    """

    restores = shared_norms = False

    def __init__(
        self,
        backbone: Part,
        decode_head: Part,
        clean_teacher: bool = False,
        shared_norms: bool = False,
        test_cfg: Part | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(
            backbone, decode_head, test_cfg=ConfigDict({'mode': 'whole', **(test_cfg or {})}), **kwargs
        )
        self.clean_teacher, self.shared_norms = clean_teacher, shared_norms
        if shared_norms:
            for part in (self.backbone, getattr(self, 'neck', nn.Identity()), self.decode_head):
                share_norms(part)
        self.out_channels = 1
        if self.decode_head.threshold is None:
            self.decode_head.threshold = 0.5
        head = self.decode_head
        self.needs_samples = self.with_auxiliary_head or head.sampler is not None or not runs_on_tensors(head)
        # mmseg's own loss of a head, and its sliding windows, read tensors back.
        self.capturable = not self.needs_samples and self.test_cfg.mode != 'slide'
        announce_normalisation(self.data_preprocessor, self.backbone)

    @property
    def network(self) -> nn.Module:
        return self

    def idle_parts(self, training: bool) -> list[nn.Module]:
        return [] if training else criteria_of(self.decode_head)

    def train(self, mode: bool = True) -> 'Segmentor':
        super().train(mode)
        if self.shared_norms:
            freeze_other_norms(self.backbone)
        return self

    def segment(self, images: Tensor, restore: bool = False, stages: bool = False) -> Output:
        """Images (B,3,H,W), RGB in [0,1]. `restore` and `stages` ask for those outputs, if the model has them."""
        padded, restore = pad_for_test(self.data_preprocessor, images), restore and self.restores
        if self.test_cfg.mode == 'slide':
            logits = self.slide_inference(
                normalise(self.data_preprocessor, padded), [meta_of(padded)] * len(padded)
            )
            output = Output(logits, self.segment_whole(padded, restore).restored if restore else None)
        else:
            output = self.segment_whole(padded, restore, stages)
        height, width = images.shape[-2:]
        return Output._make(None if maps is None else maps[..., :height, :width] for maps in output)

    def losses(
        self, images: Tensor, labels: Tensor, clean: Tensor, samples: Samples = None
    ) -> dict[str, Tensor]:
        """labels: (B,H,W), int64. clean: as `images`. samples: for heads of mmseg that read more than labels."""
        losses, features = self.own_losses(images, labels, clean, samples)
        if self.clean_teacher:
            teacher = self.encode(clean)
            losses['loss_teacher'] = self.mask_loss(teacher, labels, samples)
            losses['loss_features'] = feature_loss(features, teacher)
        if self.with_auxiliary_head:
            losses.update(self._auxiliary_head_forward_train(features, samples or samples_of(labels)))
        return losses

    def segment_whole(self, images: Tensor, restore: bool = False, stages: bool = False) -> Output:
        features, size = self.encode(images), images.shape[-2:]
        if not (stages and isinstance(self.decode_head, BinaryHead)):
            return Output(self.decode(features, size))
        outputs = [
            resize(logits.float(), size, self.align_corners) for logits in self.decode_head.outputs(features)
        ]
        return Output(outputs[-1], stages=torch.cat(outputs, 1) if len(outputs) > 1 else None)

    def own_losses(
        self, images: Tensor, labels: Tensor, clean: Tensor, samples: Samples
    ) -> tuple[dict[str, Tensor], Features]:
        """The losses, and the feature maps that the teacher and an auxiliary head work on."""
        features = self.encode(images)
        return add_prefix(self._head_losses(features, labels, samples), 'decode'), features

    def mask_loss(self, features: Features, labels: Tensor, samples: Samples) -> Tensor:
        return self.parse_losses(self._head_losses(features, labels, samples))[0]

    def encode(self, images: Tensor) -> Features:
        return self.extract_feat(normalise(self.data_preprocessor, images))

    def decode(self, features: Features, size: Sequence[int]) -> Tensor:
        head = self.decode_head
        if runs_on_tensors(head):
            return resize(binary_logits(head(features)), size, self.align_corners)
        metas = [dict.fromkeys(('ori_shape', 'img_shape', 'pad_shape'), torch.Size(size))] * len(features[0])
        return binary_logits(head.predict(features, metas, self.test_cfg))

    def _head_losses(self, features: Features, labels: Tensor, samples: Samples) -> dict[str, Tensor]:
        head = self.decode_head
        if not runs_on_tensors(head) or head.sampler is not None:
            return head.loss(features, samples or samples_of(labels), self.train_cfg)
        return supervise(head, labels)(self.head_outputs(features))

    def head_outputs(self, features: Features) -> list[Tensor]:
        head = self.decode_head
        return head.outputs(features) if isinstance(head, BinaryHead) else [head(features)]

    def _init_decode_head(self, decode_head: dict) -> None:
        head = dict(decode_head)
        if 'in_channels' not in head:
            channels = self._feature_channels()
            kind = MODELS.get(head['type']) if isinstance(head['type'], str) else head['type']
            every_level = kind is not None and issubclass(kind, BinaryHead)
            levels = head.get('in_index', range(len(channels)) if every_level else -1)
            head['in_channels'] = (
                channels[levels] if isinstance(levels, int) else [channels[i] for i in levels]
            )
        self.head_channels = head['in_channels']
        super()._init_decode_head(head)

    @torch.no_grad()
    def _feature_channels(self) -> list[int]:
        """What our backbones declare. Any other, and a neck, is asked by running it once."""
        declared = getattr(self.backbone, 'channels', None)
        if not self.with_neck and hasattr(self.backbone, 'strides') and isinstance(declared, Sequence):
            return list(declared)
        modes = {module: module.training for module in self.modules()}
        self.eval()
        channels = [maps.shape[1] for maps in self.extract_feat(torch.zeros(1, 3, 64, 64))]
        for module, training in modes.items():
            module.training = training
        return channels

    # mmseg's own interface, on the preprocessor's normalised batch.

    def loss(self, inputs: Tensor, data_samples: list[SegDataSample]) -> dict[str, Tensor]:
        run = MessageHub.get_current_instance()
        begin_step(self, run.get_info('iter', 1) / run.get_info('max_iters', 1))
        images = to_images(self.data_preprocessor, inputs)
        return self.losses(images, *targets_of(images, data_samples), data_samples)

    def predict(self, inputs: Tensor, data_samples: list[SegDataSample] | None = None) -> list[SegDataSample]:
        """With `test_cfg.restored` or `.stages`, samples also get `restored` or `stage_masks`, at the input's size."""
        if any('tile' in sample for sample in data_samples or ()):
            raise MmcosError("This model works in tiles, which mmseg's inference cannot do; use mmcos.load.")
        compared = any('gt_clean' in sample for sample in data_samples or ())
        wanted = self.test_cfg.get('restored', compared), self.test_cfg.get('stages', False)
        output = self.segment(to_images(self.data_preprocessor, inputs), *wanted)
        samples = self.postprocess_result(output.logits, data_samples)
        for index, sample in enumerate(samples):
            height, width = sample.get('img_shape', inputs.shape[-2:])[:2]
            if output.restored is not None:
                sample.restored = PixelData(data=output.restored[index, :, :height, :width])
            if output.stages is not None:
                sample.stage_masks = PixelData(data=output.stages[index, :, :height, :width].sigmoid())
        return samples

    def encode_decode(self, inputs: Tensor, batch_img_metas: object = None) -> Tensor:
        return self.segment_whole(to_images(self.data_preprocessor, inputs)).logits

    def _forward(self, inputs: Tensor, data_samples: object = None) -> Tensor:
        return self.encode_decode(inputs)


@MODELS.register_module()
class DRRNet(Segmentor):
    """DRRNet (arXiv 2505.09168): a backbone and a `DRRNetHead`, whose five outputs are its stages (Fig. 9)."""


def runs_on_tensors(head: BaseDecodeHead) -> bool:
    return type(head).loss is BinaryHead.loss or gives_one_map(type(head))
