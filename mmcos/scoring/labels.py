"""Which way each measure is better."""

from types import SimpleNamespace

from mmcos.scoring.measures import MEASURES

LABELS = {key: SimpleNamespace(lower_is_better=measure.sign < 0) for key, measure in MEASURES.items()}
