"""The options of tuning. The defaults are the Camoscio recipe."""

from pydantic import Field

from pagella.core.settings import Settings

# The options of a model that tuning takes too.
LOADING = ("revision", "dtype", "device", "quantize", "tokenizer", "trust_remote_code")


class Recipe(Settings):
    epochs: int = Field(3, ge=1)
    batch_size: int = Field(128, ge=1)
    learning_rate: float = Field(3e-4, gt=0)
    max_length: int = Field(256, ge=8)
    rank: int = Field(8, ge=1)

    limit: int | None = Field(None, ge=1)
    seed: int = 0
    held_out: float = Field(0.05, ge=0, lt=1)
    micro_batch_size: int = Field(8, ge=1)
    checkpoint_steps: int = Field(20, ge=1)
    keep_checkpoints: bool = False

    @property
    def rows_per_pass(self) -> int:
        """The largest micro-batch that divides the batch."""
        most = min(self.micro_batch_size, self.batch_size)
        return next(rows for rows in range(most, 0, -1) if self.batch_size % rows == 0)
