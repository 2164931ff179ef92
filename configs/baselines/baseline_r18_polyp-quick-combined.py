_base_ = './baseline_r18_polyp-quick.py'
from mmcos.settings import set_data

set_data(_base_, degradation='combined')
# On top of this degradation, random enhancement costs Dice, and makes the clean target a guess.
_base_.train_dataloader.dataset.pipeline.remove(dict(type='RandomEnhance'))
_base_.train_dataloader.dataset.pipeline[-2].clean_share = 0.2
model = dict(clean_teacher=True)
