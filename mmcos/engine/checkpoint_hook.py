"""Saving so that no kill, full disk or new run loses a checkpoint."""

from pathlib import Path
from typing import cast

from mmengine import dist
from mmengine.hooks import Hook
from mmengine.runner import EpochBasedTrainLoop, Runner
from mmengine.runner.checkpoint import weights_to_cpu
from mmseg.registry import HOOKS

from mmcos.checkpoints.fit import check_fit, non_finite
from mmcos.checkpoints.format import Checkpoint, Meta, read_checkpoint, record_of, write_checkpoint
from mmcos.checkpoints.record import Record, describe, images_of_model
from mmcos.engine.resuming import digest_of, images_of, prepare_resume
from mmcos.engine.runner import CosRunner, bare_model, is_training
from mmcos.engine.starting import identity_of
from mmcos.engine.step import TrainingStep
from mmcos.engine.tuning import describe_tuning, inherited, tuning_of
from mmcos.errors import MmcosError, name_some
from mmcos.evaluation.metrics import validated_decision
from mmcos.files import atomic_path
from mmcos.inference import StoredDecision, describe_decision
from mmcos.log import logger
from mmcos.reports.runs import TEST_FILES
from mmcos.runs import run_folder
from mmcos.scoring import MEASURES


@HOOKS.register_module()
class SafeCheckpointHook(Hook):
    """Writes resumable checkpoints and `model.pth`, and refuses checkpoints that do not fit.

    Args:
        interval: in the loop's own unit, epochs or steps.
        max_keep_ckpts: how many resumable checkpoints stay; -1 keeps all.
        save_best: the validation score that picks `model.pth`. Without it, the last weights do.
        rule: whether that score is better when 'greater' or 'less'.
        by_epoch: taken from mmseg's configs, and not needed, as the loop decides.
    """

    priority = 'VERY_LOW'

    def __init__(
        self,
        interval: int = 1,
        max_keep_ckpts: int = 2,
        save_best: str | None = 'val/s_measure',
        rule: str | None = None,
        by_epoch: bool | None = None,
    ) -> None:
        if not isinstance(save_best, str | None):
            raise MmcosError("default_hooks.checkpoint.save_best takes one score, such as 'val/dice'.")
        self.interval, self.max_keep_ckpts, self.save_best = interval, max_keep_ckpts, save_best
        errors = tuple(key for key, measure in MEASURES.items() if measure.sign < 0)
        self.sign = -1 if rule == 'less' or (rule is None and str(save_best).endswith(errors)) else 1
        self.best: float | None = None
        self.saved_at: int | None = None  # the step of `model.pth`
        self.inherited = Record(start='')  # from the checkpoint that the run starts from
        self.decision = StoredDecision()
        self.trained_best: dict[str, float] = {}  # the scores of the best weights, the start's aside

    def after_load_checkpoint(self, runner: Runner, checkpoint: Checkpoint) -> None:
        cast(dict, checkpoint.get('meta', {})).pop('config', None)  # mmengine would run this entry as Python
        source = runner._load_from or f'The last checkpoint in {runner.work_dir}'
        resuming = is_training(runner) and runner._resume
        if resuming:
            prepare_resume(runner, checkpoint, source)
        if not isinstance(runner, CosRunner):  # mmengine's own loads whatever fits
            weights = checkpoint.get('state_dict', cast(dict, checkpoint))
            check_fit(bare_model(runner), weights, source, warm_start=is_training(runner) and not resuming)
        if is_training(runner):
            record = record_of(checkpoint)
            images = images_of_model(record)
            own = {
                key: value for key, value in record.items() if key in ('start', 'start_images', 'began_in')
            }
            start = own if resuming else dict(start=identity_of(runner._load_from), start_images=images)
            self.inherited = cast(Record, {**start, **images})
            if (tuning := tuning_of(bare_model(runner), checkpoint, resuming)) is not None:
                self.inherited['tuning'] = tuning

    def before_train(self, runner: Runner) -> None:
        if runner.val_loop is not None and not len(runner.val_dataloader.dataset):
            runner._val_loop = None  # the set is too small to hold any out
        self.folder = Path(runner.work_dir)
        self.by_epoch = isinstance(runner.train_loop, EpochBasedTrainLoop)
        continues = runner.iter > 0 and (
            not runner._load_from or self.folder.samefile(Path(runner._load_from).parent)
        )
        dist.barrier()  # every rank has read what it loads
        if dist.is_main_process():
            training, validation = (
                runner.train_dataloader.dataset,
                runner.val_loop and runner.val_dataloader.dataset,
            )
            self.record = (
                describe(runner.cfg)
                | self.inherited
                | Record(
                    trained_on=sorted({*self.inherited.get('trained_on', ()), *images_of(training)}),
                    validated_on=sorted({*self.inherited.get('validated_on', ()), *images_of(validation)}),
                    data=digest_of(training),
                )
            )
            if not continues and (earlier := run_folder.set_aside_earlier_run(self.folder, TEST_FILES)):
                logger.warning(f'This is a new run. The checkpoints that were here are now in {earlier}.')
            if (self.folder / run_folder.MODEL).exists():
                saved = read_checkpoint(self.folder / run_folder.MODEL)
                scores, self.saved_at = saved['meta'].get('validation', {}), saved['meta'].get('iter')
                self.best, self.trained_best = self.score(scores), scores if self.saved_at else {}
                self.decision = record_of(saved).get('decision', self.decision)
        if runner.iter == 0 and runner.val_loop is not None and self.save_best and 'tuning' in self.inherited:
            runner.val_loop.run()
        elif runner.iter > 0 and runner.val_loop is not None:
            # The run may have stopped between this checkpoint and its validation.
            loop = runner.train_loop
            done = runner.epoch if self.by_epoch else runner.iter
            if done >= loop.val_begin and (done % loop.val_interval == 0 or runner.iter == runner.max_iters):
                runner.val_loop.run()

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: object = None, outputs: object = None
    ) -> None:
        if not self.by_epoch and (
            self.every_n_train_iters(runner, self.interval) or self.is_last_train_iter(runner)
        ):
            self._save_resumable(runner, runner.epoch, runner.iter + 1)

    def after_train_epoch(self, runner: Runner) -> None:
        if self.by_epoch and (self.every_n_epochs(runner, self.interval) or self.is_last_train_epoch(runner)):
            self._save_resumable(runner, runner.epoch + 1, runner.iter)

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        if not (metrics and self.save_best and is_training(runner) and dist.is_main_process()):
            return
        if (score := self.score(metrics)) is None:
            raise MmcosError(
                f'Validation gives no {self.save_best} to choose {run_folder.MODEL} by. '
                f'Set default_hooks.checkpoint.save_best to one of {name_some(metrics, 8)}, or to None.'
            )
        scores = {key: float(value) for key, value in metrics.items()}
        if runner.iter == 0 and 'tuning' in self.record:
            self.record['tuning']['scores'] = scores
        elif (rival := self.score(self.trained_best)) is None or self.sign * score >= self.sign * rival:
            self.trained_best = scores
        # Among equals the later wins, but a start has to be beaten.
        if (
            self.best is None
            or self.sign * score > self.sign * self.best
            or (score == self.best and self.saved_at)
        ):
            self.best = score
            self._save_model(runner, scores)

    def after_train(self, runner: Runner) -> None:
        if self.best is None and dist.is_main_process():
            self._save_model(runner, {})
        if tuning := self.inherited.get('tuning'):
            logger.info(describe_tuning(tuning, self.trained_best, kept_start=self.saved_at == 0))
        logger.info(f'The model is trained. {describe_decision(self.decision)}')
        dist.barrier()  # any process may go on to read it

    def score(self, metrics: dict[str, float]) -> float | None:
        """Where validation has images with no object, `CODMetric` also gives the mean that counts them."""
        return metrics.get(f'{self.save_best}_all', metrics.get(str(self.save_best)))

    def _save_model(self, runner: Runner, scores: dict[str, float]) -> None:
        if self.saved_at == runner.iter:  # a finished run that is resumed keeps its file, and so its results
            return
        checkpoint = self._assemble(runner, runner.epoch, runner.iter)
        threshold = getattr(bare_model(runner).decode_head, 'threshold', None) or 0.5
        own = inherited(self.record.get('tuning'), bool(self.record['spec'].get('tile')), runner.iter > 0)
        found = validated_decision(runner.val_evaluator if scores else None, threshold)
        if 'calibration' in found:
            own.pop('chosen_on', None)
        self.decision = own | found if 'calibration' in found else found | own
        meta = checkpoint['meta'] | Meta(
            mmcos=self.record | Record(decision=self.decision), validation=scores
        )
        write_checkpoint(
            Checkpoint(meta=meta, state_dict=checkpoint['state_dict']), self.folder / run_folder.MODEL
        )
        self.saved_at = runner.iter

    def _save_resumable(self, runner: Runner, epoch: int, step: int) -> None:
        # Gradients that are being accumulated. Their mean over the ranks gives the same update.
        pending = {n: p.grad.clone() for n, p in bare_model(runner).named_parameters() if p.grad is not None}
        for gradient in pending.values():
            dist.all_reduce(gradient, 'mean')
        if not dist.is_main_process():
            return
        pending = {name: gradient for name, gradient in pending.items() if gradient.any()}
        history = runner.message_hub.state_dict()
        history['runtime_info'].pop('cfg', None)  # Python text, which some readers would run
        state = Checkpoint(
            message_hub=history, optimizer=runner.optim_wrapper.state_dict(), gradients=pending
        )
        if runner.param_schedulers is not None:
            state['param_schedulers'] = [scheduler.state_dict() for scheduler in runner.param_schedulers]
        unit, count = ('epoch', epoch) if self.by_epoch else ('iter', step)
        path = self.folder / f'{unit}_{count}.pth'
        write_checkpoint(self._assemble(runner, epoch, step) | state, path)
        with atomic_path(self.folder / run_folder.POINTER) as partial:
            partial.write_text(str(path), encoding='utf-8')
        if self.max_keep_ckpts > 0:
            older = [p for n, p in run_folder.resumable_checkpoints(self.folder).items() if n <= count]
            for stale in older[: -self.max_keep_ckpts]:
                stale.unlink()

    def _assemble(self, runner: Runner, epoch: int, step: int) -> Checkpoint:
        if isinstance(training_step := runner.model.train_step, TrainingStep):
            training_step.catch_up()
        weights = weights_to_cpu(bare_model(runner).state_dict())
        if name := non_finite(weights):
            raise MmcosError(f'The weights {name} are not finite after step {step}, and were not saved.')
        meta = Meta(
            epoch=epoch,
            iter=step,
            seed=runner.seed,
            dataset_meta=runner.train_dataloader.dataset.metainfo,
            mmcos=self.record,
        )
        checkpoint = Checkpoint(meta=meta, state_dict=weights)
        runner.call_hook('before_save_checkpoint', checkpoint=checkpoint)  # EMAHook swaps its weights in
        return checkpoint
