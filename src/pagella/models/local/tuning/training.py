"""Training a LoRA adapter with peft and transformers' Trainer, with the loss on responses only."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, isfinite
from pathlib import Path
from typing import Any

import peft
import torch
import transformers
from peft.utils import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING as USUAL_TARGETS
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from pagella.core.digests import draw
from pagella.core.errors import InputError, PagellaError, rows_warning
from pagella.core.progress import progress
from pagella.models.encoding import Encoder, text_tokens
from pagella.models.local import hardware
from pagella.models.local.engine.prefixes import common_length, pack
from pagella.models.local.loading import checked_window
from pagella.models.local.model import LocalModel
from pagella.models.local.tuning import Warn
from pagella.models.local.tuning.folder import CHECKPOINTS, TuningOutcome, last_checkpoint
from pagella.models.local.tuning.instructions import CHAT_TEMPLATE, Instruction, Instructions
from pagella.models.settings import Recipe

UNSCORED = -100  # the label that transformers leaves out of the loss
_ALPHA_PER_RANK, _DROPOUT = 2, 0.05  # alpha 16 at rank 8
_WARM_UP, _LONGEST_WARM_UP = 0.1, 100  # a share of the steps, and steps


@dataclass(frozen=True)
class Example:
    row: int
    tokens: list[int]
    response_start: int
    shortened: bool

    @property
    def response_tokens(self) -> int:
        return max(len(self.tokens) - self.response_start, 0)


def encode(rows: Sequence[Instruction], tokenizer: Any, max_length: int) -> list[Example]:
    """Tokenise the rows. A long one loses its end-of-text token too: its response is not over."""
    if tokenizer.eos_token_id is None:
        raise InputError("The tokenizer has no token to end a response: see --tokenizer.")
    opening = Encoder(tokenizer, max_length).opening
    examples = []
    for row in rows:
        prompt, joined = text_tokens(tokenizer, [row.prompt, row.prompt + row.response])
        tokens = [*opening, *joined, tokenizer.eos_token_id]
        # A token that spans the join holds some of the response, and so counts.
        start = len(opening) + common_length(pack(prompt), pack(joined))
        examples.append(Example(row.row, tokens[:max_length], start, len(tokens) > max_length))
    return examples


def collate(examples: Sequence[Example]) -> dict[str, Tensor]:
    """Pad a batch. Padding is masked by position: a pad token may be missing, or be EOS."""
    tokens = pad_sequence([torch.tensor(example.tokens) for example in examples], batch_first=True)
    positions = torch.arange(tokens.shape[1])
    real = positions < torch.tensor([[len(example.tokens)] for example in examples])
    scored = real & (positions >= torch.tensor([[example.response_start] for example in examples]))
    return {
        "input_ids": tokens,
        "attention_mask": real.long(),
        "labels": tokens.masked_fill(~scored, UNSCORED),
    }


def train(
    base: LocalModel, data: Instructions, recipe: Recipe, out: Path, warn: Warn
) -> TuningOutcome:
    module, tokenizer = base.load()
    length = checked_window(module, tokenizer, recipe.max_length)
    parts = [encode(rows, tokenizer, length) for rows in (data.training, data.held_out)]
    training, held_out = ([row for row in part if row.response_tokens] for part in parts)
    lost = sorted(example.row for part in parts for example in part if not example.response_tokens)
    shortened = sorted(example.row for example in (*training, *held_out) if example.shortened)
    if not training:
        raise InputError(f"Every prompt fills the {length:,} tokens by itself: raise --max-length.")
    cuts = {"left out: the prompt alone fills": lost, "with a response cut short by": shortened}
    warn(rows_warning(f"{problem} --max-length", rows) for problem, rows in cuts.items() if rows)

    transformers.set_seed(draw(recipe.seed, "adapter"))
    model = _with_adapter(module, base, recipe)
    # If only the old template wrote BOS, the new one must write it too.
    bos = "{{ bos_token }}" if base.traits.bos else ""
    tokenizer.chat_template = bos + CHAT_TEMPLATE

    def save(folder: Path) -> None:
        tokenizer.save_pretrained(folder)
        model.save_pretrained(folder, save_embedding_layers=False)

    def after_step(step: int) -> None:
        if recipe.keep_checkpoints and step % recipe.checkpoint_steps == 0:
            save(out / f"checkpoint-{step}")
        advance()

    arguments, checkpoint = _arguments(base, recipe, len(training), out), last_checkpoint(out)
    first_step = int(checkpoint.name.rpartition("-")[2]) if checkpoint else 0
    with hardware.if_memory_runs_out(
        "Tuning ran out of memory: lower --micro-batch-size, or try --quantize 4bit."
    ):
        trainer = transformers.Trainer(model, arguments, collate, train_dataset=training)
        trainer.remove_callback(transformers.PrinterCallback)  # it writes to standard output
        trainer.add_callback(_AfterStep(after_step))
        with progress("tuning", arguments.max_steps, first_step) as advance:
            steps = trainer.train(str(checkpoint) if checkpoint else None).global_step
        del trainer  # with its optimiser's state
        after = mean_loss(model, held_out, recipe.rows_per_pass)
        with model.disable_adapter():
            before = mean_loss(model, held_out, recipe.rows_per_pass)

    save(out)
    return TuningOutcome(
        training_rows=len(training),
        held_out_rows=len(held_out),
        rows_without_response=len(lost),
        rows_shortened=len(shortened),
        steps=steps,
        held_out_loss_before=before,
        held_out_loss_after=after,
    )


def _with_adapter(module: Any, base: LocalModel, recipe: Recipe) -> Any:
    if getattr(module, "is_quantized", False):
        module = peft.prepare_model_for_kbit_training(module)
    targets: Any = USUAL_TARGETS.get(module.config.model_type, "all-linear")
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=recipe.rank,
        lora_alpha=_ALPHA_PER_RANK * recipe.rank,
        lora_dropout=_DROPOUT,
        target_modules=targets,
    )
    # The adapter will name this base, so it must be one that is found from any folder or machine.
    name = base.checkpoint.name if base.checkpoint.commit else str(base.checkpoint.folder)
    module.name_or_path = module.config.name_or_path = name
    return peft.get_peft_model(module, config, revision=base.checkpoint.commit)


class _OneProcess(transformers.TrainingArguments):
    @property
    def n_gpu(self) -> int:
        """Use one GPU: the Trainer would give each a whole batch, and so multiply --batch-size."""
        return min(int(super().n_gpu), 1)


def _arguments(base: LocalModel, recipe: Recipe, rows: int, out: Path) -> _OneProcess:
    device = hardware.choose_device(base.settings.device).type
    steps = recipe.epochs * ceil(rows / recipe.batch_size)
    return _OneProcess(
        output_dir=str(out / CHECKPOINTS),
        max_steps=steps,
        per_device_train_batch_size=recipe.rows_per_pass,
        gradient_accumulation_steps=recipe.batch_size // recipe.rows_per_pass,
        learning_rate=recipe.learning_rate,
        warmup_steps=min(int(_WARM_UP * steps), _LONGEST_WARM_UP),
        seed=draw(recipe.seed, "training"),
        use_cpu=device == "cpu",
        fp16=device == "cuda" and base.dtype == "float16",
        bf16=device == "cuda" and base.dtype == "bfloat16",
        dataloader_pin_memory=device == "cuda",
        save_steps=recipe.checkpoint_steps,
        save_total_limit=2,  # one is left if the other is torn
        remove_unused_columns=False,
        logging_strategy="no",
        disable_tqdm=True,
        report_to="none",
    )


@dataclass
class _AfterStep(transformers.TrainerCallback):
    action: Callable[[int], None]

    def on_step_end(self, _: Any, state: Any, *___: Any, model: Any, **__: Any) -> None:  # type: ignore[override]
        trained = (weights for weights in model.parameters() if weights.requires_grad)
        if not all(weights.isfinite().all() for weights in trained):
            raise _diverged()
        self.action(state.global_step)


@torch.no_grad()
def mean_loss(model: Any, examples: Sequence[Example], rows_per_pass: int) -> float | None:
    """Average the loss over response tokens. The Trainer would average its batches' means."""
    if not examples:
        return None
    model.eval()
    total = 0.0
    for start in range(0, len(examples), rows_per_pass):
        rows = examples[start : start + rows_per_pass]
        batch = {name: tensor.to(model.device) for name, tensor in collate(rows).items()}
        total += model(**batch).loss.item() * sum(example.response_tokens for example in rows)
    if not isfinite(total):
        raise _diverged()
    return total / sum(example.response_tokens for example in examples)


def _diverged() -> PagellaError:
    return PagellaError(
        "The loss is no longer a number: tune into a new --out, "
        "with a lower --learning-rate or with --dtype bfloat16 or float32."
    )
