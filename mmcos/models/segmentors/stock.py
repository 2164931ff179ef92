"""The two tensor methods for any binary segmentor of mmseg."""

from mmseg.models import BaseSegmentor
from torch import Tensor

from mmcos.models.data_preprocessor import announce_normalisation, normalise, pad_for_test
from mmcos.models.samples import binary_logits, meta_of, samples_of
from mmcos.models.segmentors.base import Samples, Segmentor
from mmcos.nn.interface import Output


class StockSegmentor:
    restores = False

    def __init__(self, network: BaseSegmentor) -> None:
        self.network = network
        if hasattr(network, 'backbone'):
            announce_normalisation(network.data_preprocessor, network.backbone)

    def segment(self, images: Tensor, restore: bool = False, stages: bool = False) -> Output:
        preprocessor = self.network.data_preprocessor
        inputs = normalise(preprocessor, pad_for_test(preprocessor, images))
        logits = self.network.inference(inputs, [meta_of(inputs)] * inputs.shape[0])
        return Output(binary_logits(logits)[..., : images.shape[-2], : images.shape[-1]])

    def losses(
        self, images: Tensor, labels: Tensor, clean: Tensor, samples: Samples = None
    ) -> dict[str, Tensor]:
        return self.network.loss(
            normalise(self.network.data_preprocessor, images), samples or samples_of(labels)
        )


def on_tensors(model: BaseSegmentor) -> Segmentor | StockSegmentor:
    """A subclass that overrides mmseg's `loss` must be trained through that, so it counts as stock."""
    is_ours = isinstance(model, Segmentor) and type(model).loss is Segmentor.loss
    return model if is_ours else StockSegmentor(model)
