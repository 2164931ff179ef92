"""What the console shows of a run. The log file has mmengine's full lines."""

from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmseg.registry import HOOKS
from tqdm import tqdm

from mmcos.engine.checkpoint_hook import SafeCheckpointHook
from mmcos.log import logger

_SMOOTHING = 0.05
# Where there is no terminal to draw a bar on, as in a batch job, a run prints this many lines.
_LINES = 20


@HOOKS.register_module()
class ProgressHook(Hook):
    """One bar, with the loss, the best validation score and the time left."""

    priority = 'LOWEST'

    def before_train(self, runner: Runner) -> None:
        self.saver = next((hook for hook in runner.hooks if isinstance(hook, SafeCheckpointHook)), None)
        self.loss: float | None = None
        self.bar = _bar(runner, 'Training', runner.max_iters, runner.iter, 'step')

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: object, outputs: dict[str, float]
    ) -> None:
        loss = float(outputs['loss'])
        self.loss = loss if self.loss is None else self.loss + _SMOOTHING * (loss - self.loss)
        status = f'loss {self.loss:.3f}'
        if self.saver is not None and self.saver.best is not None:
            status += f', best {self.saver.save_best} {self.saver.best:.3f}'
        self.bar.set_postfix_str(status, refresh=False)
        self.bar.update()
        if self.bar.disable and (runner.iter + 1) % max(runner.max_iters // _LINES, 25) == 0:
            left = tqdm.format_interval(runner.message_hub.get_info('eta', 0))
            logger.info(f'Step {runner.iter + 1} of {runner.max_iters}: {status}, {left} left')

    def after_train(self, runner: Runner) -> None:
        self.bar.close()

    def before_test(self, runner: Runner) -> None:
        self.bar = _bar(runner, 'Testing', len(runner.test_dataloader), 0, 'batch')

    def after_test_iter(
        self, runner: Runner, batch_idx: int, data_batch: object = None, outputs: object = None
    ) -> None:
        self.bar.update()

    def after_test(self, runner: Runner) -> None:
        self.bar.close()


def _bar(runner: Runner, label: str, total: int, done: int, unit: str) -> tqdm:
    return tqdm(
        desc=label, total=total, initial=done, unit=unit, smoothing=0.02, disable=runner.rank > 0 or None
    )
