# The paper's two cards of 18 images. On any other number, accumulation keeps the total.
total_batch_size = 36
optim_wrapper = dict(type='OptimWrapper', optimizer=dict(type='Adam', lr=1e-4), accumulative_counts=2)
param_scheduler = [dict(type='StepLR', step_size=80, gamma=0.1)]
train_cfg = dict(type='EpochBasedTrainLoop', max_epochs=120, val_interval=2)
