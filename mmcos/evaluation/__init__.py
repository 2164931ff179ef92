"""The scores as mmengine metrics."""

from mmcos.evaluation.metrics import CODEvaluator, CODMetric, RestorationMetric

__all__ = ['CODEvaluator', 'CODMetric', 'RestorationMetric']
