"""Images in, maps and objects out. Only `torch_backend` needs more than numpy and OpenCV."""

from mmcos.inference.backend import Backend, Maps, ModelInfo
from mmcos.inference.decision import StoredDecision, describe_decision
from mmcos.inference.objects import FoundObject
from mmcos.inference.prediction import Prediction
from mmcos.inference.predictor import Predictor, Prepared

__all__ = [
    'Backend',
    'FoundObject',
    'Maps',
    'ModelInfo',
    'Prediction',
    'Predictor',
    'Prepared',
    'StoredDecision',
    'describe_decision',
]
