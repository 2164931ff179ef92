"""Images in, maps and objects out. Only `torch_backend` needs more than numpy and OpenCV."""

from mmcos.inference.backend import Backend, Maps, ModelInfo
from mmcos.inference.decision import StoredDecision, describe_decision
from mmcos.inference.objects import FoundObject
from mmcos.inference.prediction import Prediction
from mmcos.inference.predictor import Predictor, Prepared
from mmcos.inference.tracks import FrameResult, TrackedObject

__all__ = [
    'Backend',
    'FoundObject',
    'FrameResult',
    'Maps',
    'ModelInfo',
    'Prediction',
    'Predictor',
    'Prepared',
    'StoredDecision',
    'TrackedObject',
    'describe_decision',
]
