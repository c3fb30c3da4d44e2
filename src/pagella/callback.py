"""A callback for transformers' Trainer, which evaluates the model in memory as it trains."""

import gc
import inspect
import logging
import random
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import distributed
from transformers import Trainer, TrainerCallback

from pagella.api import jobs
from pagella.api.results import Folder, Results
from pagella.benchmarks.loading import LoadedTask
from pagella.core.errors import InputError, PagellaError
from pagella.models.local.engine.matmul import replace_forwards
from pagella.models.local.model import ModelInMemory
from pagella.models.settings import ModelSettings

__all__ = ["PagellaCallback"]

_LOGGER = logging.getLogger(__name__)
_LONGEST_WAIT = timedelta(days=7)  # of the other processes. The training's own is half an hour


class PagellaCallback(TrainerCallback):
    """Evaluates before the first step, after every `every` steps, and after the last.

    `tasks` and `options` are those of `pagella.run`. A mapping gives each task options of its
    own. The scores go to the Trainer's log as `eval_TASK_METRIC`, and each step's run to
    `out`, which is `pagella` in the Trainer's `output_dir` by default. `tokenizer` is needed
    only if the Trainer has no `processing_class`.
    """

    def __init__(
        self,
        tasks: jobs.Names | Mapping[str, Mapping[str, Any]],
        every: int = 500,
        *,
        out: Folder | None = None,
        tokenizer: Any = None,
        **options: Any,
    ) -> None:
        if not isinstance(every, int) or every < 1:
            raise InputError(f"every cannot be {every!r}: give a number of steps, such as 500.")
        self.every, self.out, self.tokenizer = every, out, tokenizer
        task_options, self._model_options = jobs.split_options(options)
        ModelInMemory.check_settings(ModelSettings.of("a model", self._model_options))
        # The data is read now, so that a mistake shows before the training starts.
        self._tasks: list[LoadedTask] = []
        for names, specific in tasks.items() if isinstance(tasks, Mapping) else [(tasks, {})]:
            merged = {**task_options, **specific}
            loaded, warnings = jobs.load_tasks(names, merged.pop("data", None), merged)
            self._tasks += loaded
            for warning in [*warnings, *jobs.left_out_warnings(loaded)]:
                _LOGGER.warning(warning)
        if len({loaded.task.name for loaded in self._tasks}) < len(self._tasks):
            raise InputError("Two tasks would log under one name: give one of them name=.")
        self._processes: Any = None
        self._warned: set[str] = set()
        self._evaluated_step = 0

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if distributed.is_available() and distributed.is_initialized() and not self._processes:
            self._processes = distributed.new_group(backend="gloo", timeout=_LONGEST_WAIT)
        self._evaluated_step = state.global_step
        if state.global_step == 0:  # or it resumes, from weights that have their scores
            self._evaluate_and_log()

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if state.global_step % self.every == 0 or control.should_training_stop:
            self._evaluate_and_log()

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        """Catch an early stop, which is decided after the step has ended.

        `on_train_end` comes too late: the trackers are closed, and the best weights may be back.
        """
        if control.should_training_stop and state.global_step != self._evaluated_step:
            self._evaluate_and_log()

    on_epoch_end = on_save

    def _evaluate_and_log(self) -> None:
        trainer = _calling_trainer()
        self._evaluated_step = trainer.state.global_step
        scores = [self._evaluate(trainer) if trainer.is_world_process_zero() else {}]
        if self._processes:
            distributed.broadcast_object_list(scores, src=0, group=self._processes)
        if scores[0]:
            should_log = trainer.control.should_log  # logging clears it, and the loss would be lost
            with _keeping_random_state():
                trainer.log(scores[0])
            trainer.control.should_log = should_log

    def _evaluate(self, trainer: Any) -> dict[str, float]:
        """Run each task, and go on to the next if it fails."""
        scores: dict[str, float] = {}
        with _keeping_random_state(), _without_autocast(trainer.model):
            backend = None
            for task in self._tasks:
                try:
                    backend = backend or self._open_model(trainer)
                    results = jobs.job_for_backend([task], backend, {}).run(self._folder(trainer))
                except Exception as error:
                    _LOGGER.warning(
                        f"Pagella could not evaluate {task.task.name} at step "
                        f"{trainer.state.global_step}, and the training goes on. {error}",
                        exc_info=not isinstance(error, PagellaError | OSError),
                    )
                else:
                    scores |= _flat_scores(results)
                    self._warn_once(results)
        del backend  # with any copy of the weights that the engine has made
        gc.collect()
        if torch.accelerator.is_available():
            torch.accelerator.empty_cache()
        return scores

    def _open_model(self, trainer: Any) -> ModelInMemory:
        if trainer.is_fsdp_enabled or any(map(_is_a_shard, trainer.model.parameters())):
            raise InputError(
                "No one process holds the whole model: evaluate its checkpoints with pagella run."
            )
        tokenizer = trainer.processing_class if self.tokenizer is None else self.tokenizer
        model = ModelInMemory(
            trainer.model, tokenizer, ModelSettings.of("a model", self._model_options)
        )
        # Named as a checkpoint would be, so that the report joins the steps into a curve.
        training = Path(self.out or trainer.args.output_dir).resolve()
        origin = training / self._folder(trainer).name
        model.identity |= {"name": f"{training.name}/{origin.name}", "origin": str(origin)}
        return model

    def _folder(self, trainer: Any) -> Path:
        runs = Path(self.out or Path(trainer.args.output_dir, "pagella"))
        return runs / f"step-{trainer.state.global_step}"

    def _warn_once(self, results: Results) -> None:
        for result in results.results:
            if result.warnings and result.task not in self._warned:
                self._warned.add(result.task)
                _LOGGER.warning(" ".join([f"{result.task}:", *result.warnings]))


def _calling_trainer() -> Any:
    """Find the Trainer, which has the only way to the trackers and is not passed to callbacks."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), Trainer):
        frame = frame.f_back
    if frame is None:
        raise InputError(
            "PagellaCallback works within a Trainer: in your own loop, use pagella.run."
        )
    return frame.f_locals["self"]


def _flat_scores(results: Results) -> dict[str, float]:
    """Name each task's whole scores, and its headline's interval, as every tracker allows."""
    values: dict[str, float | None] = {}
    for result in results.results:
        whole = (score for score in result.scores if not score.slice and not score.detail)
        for score in [*result.main_scores, *whole]:
            name = "_".join(["eval", result.task, *map(str, score.slice.values()), score.name])
            values[name] = score.estimate.value
            if score is result.headline:
                values |= {f"{name}_low": score.estimate.low, f"{name}_high": score.estimate.high}
    return {
        re.sub(r"[^\w.-]", "_", name.replace("+", "p")): value
        for name, value in values.items()
        if value is not None
    }


def _is_a_shard(weight: torch.Tensor) -> bool:
    """Whether DeepSpeed's ZeRO-3 or tensor parallelism has split it among the processes."""
    return hasattr(weight, "ds_id") or hasattr(weight, "device_mesh")


@contextmanager
def _keeping_random_state() -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(gpus):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _without_autocast(model: Any) -> Any:
    """Lift accelerate's mixed precision for a while, so that a saved checkpoint scores the same."""
    forward = getattr(model, "_original_forward", None)
    return replace_forwards({model: forward} if forward else {})
