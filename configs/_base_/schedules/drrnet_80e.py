optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='Adam', lr=1e-4))
param_scheduler = [dict(type='StepLR', step_size=25, gamma=0.1)]
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=80, val_interval=1)
