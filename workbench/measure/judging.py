"""The user's settings for how outputs are compared: as classes, pixels, boxes, embeddings or plain values."""

from typing import Literal

from pydantic import Field

from workbench.base.records import Record
from workbench.network.source import Attachment

Answers = Literal["classes", "pixels", "boxes", "embeddings", "values"]
BoxFormat = Literal["auto", "corners", "centre", "corner-size", "corners-yx"]


class Judging(Record):
    answers: Literal["auto", "classes", "pixels", "boxes", "embeddings", "values"] = Field(
        default="auto",
        title="Answers",
        description="What agreement counts: top classes, the class of each pixel, or boxes. "
        "embeddings compares directions, and values only the numbers. auto tells from the outputs.",
    )
    min_score: float = Field(
        default=0.5, gt=0, lt=1, title="Least score", description="A detector's boxes count from this score."
    )
    overlap: float = Field(
        default=0.45,
        gt=0,
        le=1,
        title="Suppress at",
        description="A box is dropped if it shares more than this of the union with a better one of its class.",
    )
    # The centres and sizes that an SSD's offsets refer to.
    anchors: Attachment | None = None
    box_format: BoxFormat = Field(
        default="auto",
        title="Boxes",
        description="A listed box's four numbers: two corners, its centre and size, its top left corner and size, or "
        "two corners with y before x. auto tells from the network and its boxes.",
    )
