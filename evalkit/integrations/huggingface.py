"""A run, its history and its report from a Hugging Face `Trainer`.

trainer = Trainer(..., compute_metrics=compute_metrics, callbacks=[ReportCallback("runs/mine")])
"""

import inspect
import math
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from transformers import Trainer, TrainerCallback, TrainerState

from evalkit.errors import InputError
from evalkit.integrations.recorder import Recorder, history_name, never_raising, token_rows, warn_only
from evalkit.logger import MetricLogger
from evalkit.metrics.arrays import to_numpy
from evalkit.metrics.scores import kind_of

_AVERAGES = ("macro_precision", "macro_recall", "macro_f1")
_RANKED = ("macro_roc_auc", "macro_average_precision")
_SINGLE_LABEL = ("accuracy", "balanced_accuracy", *_AVERAGES, "weighted_f1", "mcc")
_MULTILABEL = ("micro_precision", "micro_recall", "micro_f1", *_AVERAGES, "subset_accuracy", "hamming_loss")
_OF_POSITIVE = ("precision", "recall", "f1", "roc_auc", "average_precision")
_TIMINGS = ("_runtime", "_per_second", "_preparation_time")
_SETTINGS = ("learning_rate", "weight_decay", "num_train_epochs", "per_device_train_batch_size")
_TASKS = {"multi_label_classification": "multilabel", "regression": "regression"}
_ROWS_AT_ONCE = 4096


def compute_metrics(prediction: Any) -> dict[str, float]:
    """A `compute_metrics` for the `Trainer`: accuracy, F1, AUC, calibration and more, by name.

    It takes (N, K) scores beside N labels; (N, T, K) beside (N, T), scored by token; or, for multi-label, two
    (N, K) arrays. With two classes, `precision`, `recall`, `f1`, `roc_auc` and `average_precision` are the
    second's. A figure that is undefined is NaN, and after bad input, which gets a warning, all of them are.

    >>> compute_metrics((np.array([[2.0, -1], [0, 3], [1, 0]]), np.array([0, 1, 1])))["recall"]
    0.5
    """
    figures = dict.fromkeys(
        (*_SINGLE_LABEL, *_MULTILABEL, *_OF_POSITIVE, *_RANKED, "log_loss", "ece"), math.nan
    )
    with never_raising("cannot compute the metrics"):
        figures = _metrics(*_rows(prediction[0], prediction[1]))
    return figures


def _metrics(predicted: np.ndarray, target: np.ndarray) -> dict[str, float]:
    is_multilabel, has_scores = target.ndim == 2, predicted.dtype.kind == "f"
    is_one_score = has_scores and predicted.ndim == 1
    logger = MetricLogger(
        task="multilabel" if is_multilabel else "classification",
        scores=has_scores,
        score_kind=_score_kind(predicted, target) if has_scores else None,
        threshold=0 if is_one_score else None,
    )
    logger.log(predicted, target)
    names = [*(_MULTILABEL if is_multilabel else _SINGLE_LABEL)]
    if has_scores:
        names += _RANKED if is_multilabel else (*_RANKED, "log_loss", "ece")
    figures = {name: getattr(logger, name) for name in names}
    if len(logger.classes) == 2 and not is_multilabel:
        figures |= {name: float(getattr(logger, name)[1]) for name in _OF_POSITIVE if hasattr(logger, name)}
    elif len(logger.classes) > 5 and has_scores and not is_multilabel:
        figures["top_5_accuracy"] = logger.top_k_accuracy(5)
    return figures


def _score_kind(scores: np.ndarray, target: np.ndarray) -> str:
    """Models give logits, even where a new one's all lie in 0..1. Only rows that sum to 1 say otherwise."""
    return "probs" if scores.ndim > target.ndim and kind_of(scores) == "probs" else "logits"


def _rows(predictions: Any, labels: Any) -> tuple[np.ndarray, np.ndarray]:
    """The `Trainer`'s arrays with a row for each example or token, and no spare axis."""
    predicted, target = _one_array(predictions), _one_array(labels)
    if target.ndim == 2 and (predicted.ndim == 3 or (predicted.dtype.kind != "f" and _has_tokens(target))):
        predicted, target = token_rows(predicted, target)
    return _without_spare_axis(predicted), _without_spare_axis(target)


def _without_spare_axis(values: np.ndarray) -> np.ndarray:
    return values[:, 0] if values.shape[1:] == (1,) else values


def _has_tokens(target: np.ndarray) -> bool:
    """Multi-label targets are floats, since their loss needs that."""
    return target.dtype.kind != "f"


def _one_array(values: Any) -> np.ndarray:
    """The first of a model's outputs. With ``eval_do_concat_batches=False`` they come as a list of batches."""
    if isinstance(values, list):
        return np.concatenate([_one_array(batch) for batch in values])
    return to_numpy(values[0] if isinstance(values, tuple) else values)


class ReportCallback(TrainerCallback):
    """Records each evaluation, and reports after `train`, `evaluate` and `predict`.

    `classes` and `settings` are those of `RunWriter`, and default to what the model's config says. `report` is
    False for none, or the keywords of `evaluate`. It works beside any `compute_metrics`, or none. A failure while
    recording or reporting is a warning.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        classes: Any = None,
        *,
        report: bool | Mapping[str, Any] = True,
        **settings: Any,
    ) -> None:
        self._recorder = Recorder(path, report, {"classes": classes, **settings})
        self._trainer: Any = None
        self._is_training = self._is_new = self._is_open = False
        self._evaluated_step: int | None = None

    def on_init_end(self, *_: Any, **__: Any) -> None:
        self._attach()

    def on_train_begin(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        self._attach()
        self._close(InputError("The training before this one did not end."))
        self._is_training, self._is_new, self._evaluated_step = True, state.global_step == 0, None

    def on_log(self, args: Any, state: TrainerState, control: Any, logs: Any = None, **_: Any) -> None:
        if self._is_training and state.is_world_process_zero and (numbers := _history(logs or {})):
            self._open()
            self._recorder.log_epoch(round(state.epoch or 0, 6), numbers)

    def on_evaluate(self, *_: Any, **__: Any) -> None:
        if self._trainer is None:
            self._attach()
            warn_only("evalkit missed this evaluation. Pass ReportCallback to Trainer(callbacks=...).")

    on_predict = on_evaluate

    def on_train_end(self, args: Any, state: TrainerState, control: Any, **_: Any) -> None:
        has_gone_back = args.load_best_model_at_end and state.best_model_checkpoint is not None
        if self._evaluated_step != (state.best_global_step if has_gone_back else state.global_step):
            with never_raising("cannot evaluate the final model"):
                for prefix, dataset in _eval_sets(self._trainer).items():
                    self._trainer.predict(dataset, metric_key_prefix=prefix)
        self._is_training = False
        self._finish()

    def _attach(self) -> None:
        """Callbacks are given neither the predictions nor the trainer, so find it, and wrap its evaluation loop."""
        frame = inspect.currentframe()
        while frame is not None and not isinstance(frame.f_locals.get("self"), Trainer):
            frame = frame.f_back
        trainer = frame.f_locals["self"] if frame else None
        if trainer is not None and trainer is not self._trainer:
            self._trainer = trainer
            trainer.evaluation_loop = partial(self._recorded_loop, trainer, trainer.evaluation_loop)

    def _recorded_loop(self, trainer: Trainer, loop: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        if self not in trainer.callback_handler.callbacks:
            return loop(*args, **keywords)
        if keywords.get("prediction_loss_only"):  # as it is without a compute_metrics
            keywords["prediction_loss_only"] = None
        output = loop(*args, **keywords)
        self._trainer, self._evaluated_step = trainer, trainer.state.global_step
        if trainer.is_world_process_zero():  # which has been sent every rank's rows, without padding
            dataset = getattr(args[0] if args else keywords.get("dataloader"), "dataset", None)
            self._record(keywords.get("metric_key_prefix", "eval"), output, dataset)
        return output

    def _record(self, prefix: str, output: Any, dataset: Any) -> None:
        labels = output.label_ids
        has_no_labels = labels is None or (isinstance(labels, np.ndarray) and (labels == -1).all())
        if has_no_labels and output.predictions is not None:
            return
        is_first = prefix == next(iter(_eval_sets(self._trainer)), "eval")
        split = "val" if is_first else _with_val(prefix)
        self._open()
        if self._recorder.takes_rows(split):
            with self._recorder.logging(split):
                self._log_rows(split, output, dataset)
        self._recorder.end_pass()
        if not self._is_training:
            self._finish()

    def _log_rows(self, split: str, output: Any, dataset: Any) -> None:
        if output.predictions is None:
            raise InputError(
                "The Trainer kept no predictions. Turn off prediction_loss_only and batch_eval_metrics."
            )
        predicted, target = _rows(output.predictions, output.label_ids)
        is_in_order = _is_in_order(dataset, target)
        for start in range(0, len(target), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            known = _known_of(dataset, rows, self._trainer.processing_class) if is_in_order else {}
            self._recorder.log(split, predicted=predicted[rows], target=target[rows], **known)

    def _open(self) -> None:
        """Not before the first batch, from which the model learns its type of problem."""
        if self._is_open:
            return
        is_new, self._is_new, self._is_open = self._is_new, False, True
        if is_new:
            self._recorder.make_room()
        model, args = self._trainer.model, self._trainer.args
        defaults = {}
        with never_raising("cannot read the model's config"):
            defaults = _writer_settings(getattr(model, "config", None))
            if "classes" in defaults and self._trainer.preprocess_logits_for_metrics is None:
                defaults["score_kind"] = "logits"
        self._recorder.open(is_new, distributed=False, **defaults)
        if self._is_training:
            settings = {name: getattr(args, name, None) for name in _SETTINGS}
            self._recorder.describe(model=type(model).__name__, seed=args.seed, settings=settings)

    def _close(self, error: BaseException | None = None) -> None:
        self._is_open = False
        self._recorder.close(error)

    def _finish(self) -> None:
        if self._is_open:
            self._close()
            self._recorder.report()


def _writer_settings(config: Any) -> dict[str, Any]:
    task = _TASKS.get(getattr(config, "problem_type", None) or "")
    names = getattr(config, "id2label", None)
    if task == "regression" or not names or len(names) < 2:
        return {"task": task}
    classes = [names[position] for position in sorted(names, key=int)]
    is_unnamed = classes == [f"LABEL_{position}" for position in range(len(classes))]
    return {"task": task, "classes": len(classes) if is_unnamed else classes}


def _eval_sets(trainer: Trainer) -> dict[str, Any]:
    """The trainer's evaluation sets, by the prefix of their metrics."""
    sets = trainer.eval_dataset
    if isinstance(sets, dict):
        return {f"eval_{name}": dataset for name, dataset in sets.items()}
    return {} if sets is None else {"eval": sets}


def _with_val(name: str) -> str:
    return f"val{name.removeprefix('eval')}" if name == "eval" or name.startswith("eval_") else name


def _history(logs: Mapping[str, Any]) -> dict[str, Any]:
    """The losses, metrics and learning rate among what the trainer logs."""
    numbers = {name: value for name, value in logs.items() if isinstance(value, int | float)}
    history = {"train_loss": numbers.get("loss"), "learning_rate": numbers.get("learning_rate")}
    for name, value in numbers.items():
        if name.startswith("eval_") and not name.endswith(_TIMINGS):
            history[history_name(_with_val(name))] = value
    return {name: value for name, value in history.items() if value is not None}


def _is_in_order(dataset: Any, target: np.ndarray) -> bool:
    """Whether a `datasets.Dataset` has these labels in this order, so that its rows are the predictions'."""
    for name in set(getattr(dataset, "column_names", None) or ()) & {"label", "labels"}:
        if hasattr(dataset, "__len__") and len(dataset) == len(target):
            return np.array_equal(dataset.with_format("numpy", [name])[:][name], target)
    return False


def _known_of(dataset: Any, rows: slice, tokenizer: Any) -> dict[str, Any]:
    """The positions of these rows, and the texts that the model read."""
    known: dict[str, Any] = {"ids": range(len(dataset))[rows]}
    if "input_ids" in dataset.column_names and hasattr(tokenizer, "batch_decode"):
        tokens = dataset.with_format(None, ["input_ids"])[rows]["input_ids"]
        known["text"] = tokenizer.batch_decode(tokens, skip_special_tokens=True)
    return known
