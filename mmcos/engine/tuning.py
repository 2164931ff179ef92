"""Tuning a whole model: its start is scored as its successors are, so that the run can say what it changed."""

from collections.abc import Mapping

from torch import nn

from mmcos.checkpoints.format import Checkpoint, record_of
from mmcos.checkpoints.record import Tuning, stored_setting
from mmcos.folders.dividing import VAL_AT_LEAST
from mmcos.inference import StoredDecision

_REPORTED = {
    'val/dice': 'Dice',
    'val/s_measure': 'S-measure',
    'val/found_rate': 'found',
    'val/false_alarm_rate': 'false alarms',
}


def tuning_of(model: nn.Module, checkpoint: Checkpoint, resuming: bool) -> Tuning | None:
    """None where the start lacks some of the model, which then has no score to lose."""
    record, weights = record_of(checkpoint), checkpoint.get('state_dict', {})
    if resuming:
        return record.get('tuning')
    for name, own in model.named_parameters():
        if name not in weights or weights[name].shape != own.shape:
            return None
    decision = StoredDecision(**record.get('decision', {}))
    then, now = stored_setting(record, 'model', 'decode_head'), getattr(model.decode_head, 'threshold', None)
    if (then.get('threshold') or 0.5) != (now or 0.5):  # this run asks for a threshold of its own
        decision.pop('threshold', None)
        decision.pop('calibration', None)
    return Tuning(decision=decision)


def inherited(tuning: Tuning | None, tiled: bool, changed: bool = True) -> StoredDecision:
    """How the start decides, since falling back to 50 would raise alarms. `changed` weights are not calibrated."""
    decision = StoredDecision(**tuning['decision']) if tuning else StoredDecision()
    decision.pop('tile', None)
    if changed:
        decision.pop('calibration', None)
    if tiled:
        decision.pop('second_look', None)
    return decision


def describe_tuning(tuning: Tuning, after: Mapping[str, float], kept_start: bool) -> str:
    if not (before := tuning.get('scores')):
        return (
            f'There is no telling whether tuning helped: that takes {VAL_AT_LEAST} images to validate on, and a '
            'score to choose by. Run `mmcos test` on this model and on its start before you rely on it.'
        )
    changes = ', '.join(
        f'{label} {before[key]:.3f} to {after[key]:.3f}' for key, label in _REPORTED.items() if key in before
    )
    text = (
        f'From before tuning to its best, on {before.get("val/images", 0):,.0f} validation images: {changes}.'
    )
    if 'val/false_alarm_rate' not in before:
        text += ' None of them is empty, so false alarms were not measured.'
    return text + (' Nothing beat the start, so the model keeps its weights.' if kept_start else '')
