_base_ = './nun_dinov2-s_cod.py'
from mmcos.settings import set_data

set_data(_base_, degradation='combined')
# Random enhancement before the degradation would make the clean target a guess.
del _base_.train_dataloader.dataset.pipeline[6]
_base_.train_dataloader.dataset.pipeline[-2].level = ['light', 'medium', 'heavy']
model = dict(clean_teacher=True, tone=True)
