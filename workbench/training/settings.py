"""What the user can say about a training. A setting that is left out is chosen to suit the network and the data."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from workbench.base.records import Record

# What a run is for: learning from labels, getting used to int8, or recovering from pruning.
Goal = Literal["train", "int8", "prune"]
Task = Literal["classes", "masks", "values", "unlabelled"]

MOST_EPOCHS = 10_000
MOST_BATCH = 65_536

_Blank = BeforeValidator(lambda given: None if given in ("", "auto") else given)


class TrainingSettings(Record):
    layers: str = Field(
        default="auto",
        min_length=1,
        max_length=10_000,
        title="Layers",
        description="head, all, or patterns of layer names such as layer4*,fc. auto chooses between head and all.",
    )
    epochs: Annotated[int | None, _Blank] = Field(
        default=None, ge=1, le=MOST_EPOCHS, title="Epochs", description="How many times to go through the data."
    )
    batch_size: Annotated[int | None, _Blank] = Field(
        default=None, ge=1, le=MOST_BATCH, title="Batch size", description="The samples of one step, on all devices."
    )
    learning_rate: Annotated[float | None, _Blank] = Field(
        default=None, gt=0, allow_inf_nan=False, title="Learning rate", description="The highest rate of the schedule."
    )
    weight_decay: float = Field(
        default=0.01, ge=0, le=10, title="Weight decay", description="AdamW's decay. Biases and norms have none."
    )
    patience: Annotated[int | None, _Blank] = Field(
        default=None,
        ge=0,
        le=MOST_EPOCHS,
        title="Patience",
        description="Stop after this many epochs with no gain on the held-out data. 0 never stops early.",
    )
    held_out: float = Field(
        default=0.2,
        gt=0,
        le=0.5,
        title="Held out",
        description="The share of the data that judges the network and is not trained on, with no validation data.",
    )
    augmentation: Literal["auto", "none", "photos"] = Field(
        default="auto", title="Augmentation", description="Random changes to the training pictures."
    )
    precision: Literal["auto", "fp32", "tf32", "fp16", "bf16", "fp64"] = Field(
        default="auto", title="Precision", description="The arithmetic of training. Engines choose their own."
    )
    devices: tuple[str, ...] = Field(
        default=(), title="Devices", description="Such as cpu or cuda:2. Several train together."
    )
    seed: int = Field(
        default=0, ge=0, lt=2**31, title="Seed", description="Decides new weights, the order and the augmentation."
    )
