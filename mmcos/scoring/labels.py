"""How each measure is shown, and which way is better."""

from typing import NamedTuple


class Label(NamedTuple):
    text: str
    latex: str
    lower_is_better: bool = False


LABELS = {
    's_measure': Label('S', r'$S_\alpha$'),
    'weighted_f': Label('weighted F', r'$F_\beta^w$'),
    'mae': Label('MAE', '$M$', lower_is_better=True),
    'f_adaptive': Label('adaptive F', r'$F_\beta^{\mathrm{adp}}$'),
    'f_mean': Label('mean F', r'$F_\beta^{\mathrm{mean}}$'),
    'f_max': Label('max F', r'$F_\beta^{\max}$'),
    'e_adaptive': Label('adaptive E', r'$E_\phi^{\mathrm{adp}}$'),
    'e_mean': Label('mean E', r'$E_\phi^{\mathrm{mean}}$'),
    'e_max': Label('max E', r'$E_\phi^{\max}$'),
    'dice_mean': Label('mDice', 'mDice'),
    'iou_mean': Label('mIoU', 'mIoU'),
    'dice': Label('Dice', 'Dice'),
    'iou': Label('IoU', 'IoU'),
    'ber': Label('BER', 'BER', lower_is_better=True),
    'false_alarm_rate': Label('false alarms', 'FAR', lower_is_better=True),
    'false_alarm_area': Label('false-alarm area', 'FA area', lower_is_better=True),
    'auroc': Label('AUROC', 'AUROC'),
    'objects_found': Label('objects found', 'Found'),
}


def heading(measure: str) -> str:
    """A measure's name with an arrow that points to better. One that is not listed keeps its key."""
    if measure not in LABELS:
        return measure
    label = LABELS[measure]
    return f'{label.text} {"↓" if label.lower_is_better else "↑"}'
