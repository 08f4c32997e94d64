"""A run, its history and its report from a Lightning training.

trainer = Trainer(callbacks=[ReportCallback("runs/mine", classes=names)])
"""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from inspect import signature
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.trainer.states import TrainerFn
from lightning.pytorch.utilities import CombinedLoader

from evalkit.errors import InputError
from evalkit.integrations.loaders import LoaderPass
from evalkit.integrations.recorder import Recorder, history_name, never_raising, token_rows, warn_only
from evalkit.logger import MetricLogger
from evalkit.writing.writer import RunWriter

_KEYWORDS = signature(RunWriter.log).parameters.keys() - {"self", "split"}
_OWN_METRICS = ("accuracy", "macro_f1")


class ReportCallback(Callback):
    """Records what `validation_step` and `test_step` return, and reports after `fit`, `validate` and `test`.

    A step returns the scores, beside a batch of ``(inputs, target, ...)``; or a dict with the keywords of
    `RunWriter.log`. `classes` and `settings` are those of `RunWriter`. `report` is False for none, or the keywords
    of `evaluate`. With `images`, inputs of shape (N, 1 or 3, H, W) are kept as pictures, except in the
    validations before a training's last. A failure while recording or reporting is a warning.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        classes: Any = None,
        *,
        images: bool = True,
        report: bool | Mapping[str, Any] = True,
        **settings: Any,
    ) -> None:
        self._recorder = Recorder(path, report, {"classes": classes, **settings})
        self._images = images
        self._is_open = False
        self._passes: list[tuple[str, LoaderPass]] = []  # for each loader, while it is being recorded
        self._counts: MetricLogger | None = None  # of the first loader, while training
        self._loss_sum: Any = 0.0
        self._losses = 0
        self._step_metrics: set[str] | None = None
        self._validated_weights: float | None = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._loss_sum, self._losses = 0.0, 0
        self._open(trainer, pl_module, is_new=trainer.global_step == 0)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        loss = outputs.get("loss") if isinstance(outputs, Mapping) else outputs
        if isinstance(loss, torch.Tensor) and loss.numel() == 1:
            # Lightning has divided it by the number of batches whose gradients add up.
            self._loss_sum = self._loss_sum + loss.detach().float() * trainer.accumulate_grad_batches
            self._losses += 1
        if self._step_metrics is None:
            self._step_metrics = set(trainer.callback_metrics)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # What is logged by step holds the last batch's number alone, which is not the epoch's.
        by_epoch = {
            n: value for n, value in trainer.callback_metrics.items() if n not in (self._step_metrics or ())
        }
        self._recorder.log_epoch(_progress(trainer), _numbers(by_epoch, "train_") | self._take_loss())

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._close(trainer)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        if trainer.state.fn == TrainerFn.FITTING:
            self._counts = _new_logger(self._recorder.settings)
        else:
            self._open(trainer, pl_module, is_new=False)
        self._start_pass("val", trainer.val_dataloaders)
        self._validated_weights = _checksum(pl_module)

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        pl_module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if dataloader_idx >= len(self._passes):
            return
        split, loader = self._passes[dataloader_idx]
        if not self._recorder.takes_rows(split):
            return
        with self._recorder.logging(split):
            rows = _step_rows(outputs, batch)
            if self._images and _is_last_pass(trainer) and (pictures := _pictures(batch, rows)) is not None:
                rows["images"] = pictures
            if (own := loader.own_rows(rows)) is None:
                return
            rows = own
            if getattr(rows["predicted"], "ndim", 0) == 3:
                rows = dict(
                    zip(("predicted", "target"), token_rows(rows["predicted"], rows["target"]), strict=True)
                )
            self._recorder.log(split, **rows)
            if self._counts is not None and dataloader_idx == 0:
                with suppress(InputError):  # the writer took these rows, so they are a regression's
                    self._counts.log(_on_host(rows["predicted"]), rows["target"], rows.get("weight"))

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.sanity_checking:
            return
        is_whole = self._recorder.takes_rows("val")
        self._end_pass()
        if trainer.state.fn != TrainerFn.FITTING:
            self._close(trainer)
            return
        own = self._take_metrics() if self._is_open else {}
        logged = _numbers(trainer.callback_metrics, "val_")
        self._recorder.log_epoch(_progress(trainer), self._take_loss() | (own if is_whole else {}) | logged)

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._open(trainer, pl_module, is_new=False)
        self._start_pass("test", trainer.test_dataloaders)
        if trainer.is_global_zero and self._validated_weights not in (None, _checksum(pl_module)):
            warn_only(
                "The run's validation rows come from other weights than these, so a temperature or threshold "
                "that is fitted on them will not suit. Call trainer.validate with the same checkpoint."
            )

    on_test_batch_end = on_validation_batch_end

    def on_test_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._end_pass()
        self._close(trainer)

    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._is_open, self._passes, self._counts = False, [], None
        self._recorder.close(exception)

    # Every rank reaches each barrier, whatever has failed on it.

    def _open(self, trainer: Trainer, module: LightningModule, is_new: bool) -> None:
        if trainer.fast_dev_run:
            return
        if is_new and trainer.is_global_zero:
            self._recorder.make_room()
        trainer.strategy.barrier()
        self._recorder.open(is_new, distributed=trainer.world_size > 1)
        self._recorder.describe(model=type(module).__name__, settings=dict(module.hparams) or None)
        self._is_open = True

    def _close(self, trainer: Trainer) -> None:
        if not self._is_open:
            return
        self._is_open = False
        self._recorder.close()
        trainer.strategy.barrier()
        if trainer.is_global_zero:
            self._recorder.report()
        trainer.strategy.barrier()

    def _start_pass(self, split: str, loaders: Any) -> None:
        with self._recorder.logging(split):
            flat = CombinedLoader(loaders).flattened
            is_named = isinstance(loaders, Mapping) and len(loaders) == len(flat)
            names = [f"{split}_{name}" for name in (loaders if is_named else range(len(flat)))]
            self._passes = list(zip([split, *names[1:]], map(LoaderPass, flat), strict=True))

    def _end_pass(self) -> None:
        self._passes = []
        self._recorder.end_pass()

    def _take_loss(self) -> dict[str, float]:
        """This rank's mean training loss since it was last taken."""
        total, count, self._loss_sum, self._losses = self._loss_sum, self._losses, 0.0, 0
        return {"train_loss": float(total) / count} if count else {}

    def _take_metrics(self) -> dict[str, float]:
        """The validation's figures, over all ranks."""
        counts, self._counts = self._counts or MetricLogger(), None
        figures = {}
        with never_raising("cannot add to the history"):
            figures = counts.sync().summary()
        return {f"val_{name}": figures[name] for name in _OWN_METRICS if name in figures}


def _new_logger(settings: Mapping[str, Any]) -> MetricLogger | None:
    """A logger that reads batches as a writer with these settings does."""
    task, threshold = settings.get("task"), settings.get("threshold")
    with suppress(InputError):  # a regression; or settings of which the writer has warned
        return MetricLogger(settings["classes"], task=task, threshold=threshold)
    return None


def _on_host(values: Any) -> Any:
    return values.cpu() if isinstance(values, torch.Tensor) else values


def _step_rows(outputs: Any, batch: Any) -> dict[str, Any]:
    """The keywords of `RunWriter.log`. Other keys, such as a loss, are left out."""
    given = outputs if isinstance(outputs, Mapping) else {"predicted": outputs}
    rows = {name: value for name, value in given.items() if name in _KEYWORDS and value is not None}
    if "target" not in rows and isinstance(batch, list | tuple) and len(batch) > 1:
        rows["target"] = batch[1]
    if "predicted" not in rows or "target" not in rows or getattr(rows["predicted"], "ndim", 1) == 0:
        raise InputError(
            "The step must return the scores, beside a batch of (inputs, target, ...); or a dict with "
            "'predicted' and 'target'."
        )
    return rows


def _pictures(batch: Any, rows: Mapping[str, Any]) -> torch.Tensor | None:
    """The batch's inputs, if they are plainly pictures and the step gave none itself."""
    inputs = batch[0] if isinstance(batch, list | tuple) else None
    if "images" in rows or "paths" in rows or not isinstance(inputs, torch.Tensor) or inputs.ndim != 4:
        return None
    n, channels, height, width = inputs.shape
    return inputs if n == len(rows["target"]) and channels in (1, 3) and min(height, width) > 4 else None


def _is_last_pass(trainer: Trainer) -> bool:
    """Whether no other validation is known to follow this one."""
    if (
        trainer.state.fn != TrainerFn.FITTING
        or trainer.should_stop
        or 0 <= trainer.max_steps <= trainer.global_step
    ):
        return True
    epochs_left = (trainer.max_epochs or 0) - trainer.current_epoch
    return 0 < epochs_left <= (trainer.check_val_every_n_epoch or 1)


def _progress(trainer: Trainer) -> float:
    """Epochs trained so far, with a fraction inside one. Where an epoch has no known length, steps."""
    if math.isinf(trainer.num_training_batches):
        return trainer.global_step
    done = trainer.fit_loop.epoch_loop.batch_progress.current.processed
    return round(trainer.current_epoch + done / max(trainer.num_training_batches, 1), 6)


def _numbers(metrics: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """Those of the module's metrics whose names start with `prefix`, such as val_loss or val/loss."""
    named = {history_name(name).removesuffix("_epoch"): value for name, value in metrics.items()}
    return {
        name: value for name, value in named.items() if name.startswith(prefix) and not name.endswith("_step")
    }


@torch.no_grad()
def _checksum(module: LightningModule) -> float | None:
    """A number that changes with the weights. None if they cannot be read, as when they are sharded."""
    with suppress(Exception):
        weights = [one for one in module.parameters() if type(one) is torch.nn.Parameter]
        return float(sum(one.float().sum().cpu() for one in weights))
    return None
