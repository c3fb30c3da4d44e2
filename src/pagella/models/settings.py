"""The options of a model, and those of tuning one."""

from functools import partial
from typing import Literal

from pagella.core.declared import Declared, option

_model, _elsewhere = partial(option, "Model"), partial(option, "Endpoints and clusters")
_recipe = partial(option, "Recipe")


class ModelSettings(Declared):
    revision: str | None = _model("REV", "A branch, tag or commit; with --endpoint, your own tag.")
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = _model(
        "TYPE", "auto (the default), float32, bfloat16 or float16.", "auto"
    )
    device: str = _model(
        "DEVICE",
        "auto (the default), cpu, mps, cuda or cuda:N.",
        "auto",
        pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$",
    )
    quantize: Literal["4bit", "8bit"] | None = _model("BITS", "4bit or 8bit, with bitsandbytes.")
    tokenizer: str | None = _model("NAME", "A Hub id or folder, if not the model's own.")
    max_length: int | None = _model("N", "The window in tokens, if not the model's own.", ge=8)
    bos: bool | None = _model(None, "Start plain prompts with BOS. Default: as the model is.")
    trust_remote_code: bool = _model(None, "Run the code that comes with the model.", False)

    endpoint: str | None = _elsewhere(
        "URL", "An OpenAI-compatible server. Its key: PAGELLA_API_KEY."
    )
    engine: Literal["vllm"] | None = _elsewhere("NAME", "vllm: start vLLM, use it, and end it.")
    concurrency: int | None = _elsewhere(
        "N", "Requests in flight to a server. Default: 8, or 192 for vLLM and SGLang.", ge=1
    )
    workers: int | None = _elsewhere("N", "Start N worker processes on this machine.", ge=1)
    gpus_per_worker: int | None = _elsewhere("N", "By default, an equal share.", ge=0)
    scheduler: str | None = _elsewhere("ADDRESS", "Join a Dask cluster.")


# The options of a model that tuning takes too.
LOADING = ("revision", "dtype", "device", "quantize", "tokenizer", "trust_remote_code")


class Recipe(Declared):
    """The defaults are Camoscio's."""

    epochs: int = _recipe("N", "Default: 3.", 3, ge=1)
    batch_size: int = _recipe("N", "Rows for each update. Default: 128.", 128, ge=1)
    learning_rate: float = _recipe("X", "Default: 3e-4.", 3e-4, gt=0)
    max_length: int = _recipe("N", "Tokens of a prompt and its response. Default: 256.", 256, ge=8)
    rank: int = _recipe("N", "LoRA's rank; its alpha is twice that. Default: 8.", 8, ge=1)
    limit: int | None = _recipe("N", "A seeded sample of N rows.", ge=1)
    seed: int = _recipe("N", "For the sample, the held-out rows and training. Default: 0.", 0)
    held_out: float = _recipe(
        "SHARE", "Kept apart, to measure the loss. Default: 0.05.", 0.05, ge=0, lt=1
    )
    micro_batch_size: int = _recipe("N", "The most rows in memory at once. Default: 8.", 8, ge=1)
    checkpoint_steps: int = _recipe("N", "Updates between checkpoints. Default: 20.", 20, ge=1)
    keep_checkpoints: bool = _recipe(None, "Keep each as an adapter, in DIR/checkpoint-N.", False)

    @property
    def rows_per_pass(self) -> int:
        """The largest micro-batch that divides the batch."""
        most = min(self.micro_batch_size, self.batch_size)
        return next(rows for rows in range(most, 0, -1) if self.batch_size % rows == 0)
