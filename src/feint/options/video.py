"""The options for detectors."""

from collections.abc import Mapping, Sequence
from typing import Annotated, TypedDict

from feint.options import (
    CommonAuditOptions,
    CommonHardenOptions,
    Option,
    UpdateOptions,
    WeightsOptions,
    amount,
    pair,
    several,
)

ON_THE_ROAD = (0.5, 0.8)

WORKING = 0.3
"""The confidence at which objects are counted, unless another is given."""


def _parse_match(text: str) -> dict[str, str]:
    return dict(several(pair(str, "="))(text))


class DataOptions(TypedDict, total=False):
    frames: Annotated[int | None, Option("N", "The frames in a clip. [default: a given detector's, or 4]", parse=int)]
    stride: Annotated[int | None, Option("N", "Takes every Nth frame. [default: a given detector's, or 1]", parse=int)]
    classes: Annotated[
        str | Sequence[str] | None, Option("A,B", "The classes. [default: the detector's, or the layout's usual ones]")
    ]


class ModelOptions(TypedDict, total=False):
    match: Annotated[
        Mapping[str, str] | None,
        Option("A=B,C=D", "The detector's names for the data's classes.", None, _parse_match, "pedestrian=person"),
    ]
    head: Annotated[
        str | None, Option("NAME", "A YOLO's head: yolov5, yolov8, yolov10 or yolox. [default: told from its output]")
    ]
    names: Annotated[
        str | Sequence[str] | None,
        Option("A,B", "All classes of an ONNX file or a YOLO, in order. [default: its own, or COCO's 80]"),
    ]


class ThreatOptions(TypedDict, total=False):
    eps: Annotated[
        float | None,
        Option("E", "The most that noise may change a pixel, from 0 to 1. [default: 5/255]", None, amount, "5/255"),
    ]
    patch_size: Annotated[int | None, Option("PIXELS", "The patch's side. [default: 1% of the frame]", parse=int)]


class TrainOptions(UpdateOptions, total=False):
    preset: Annotated[str, Option("NAME", "tiny, small or paper.", "tiny")]
    stem: Annotated[str | None, Option("NAME", "A pretrained ResNet-18 to start from: microsoft/resnet-18.")]
    size: Annotated[
        tuple[int, int] | None,
        Option("WxH", "The size that frames are read at. [default: by preset]", None, pair(int, "x"), "640x192"),
    ]


class AuditOptions(ThreatOptions, ModelOptions, WeightsOptions, DataOptions, CommonAuditOptions, total=False):
    objective: Annotated[str | None, Option("AIM", "vanish, untargeted, fabricate, mislabel or outrank.")]
    only_frames: Annotated[
        Sequence[int] | None,
        Option("2,3", "The frames that noise may change; 0 is the oldest.", None, several(int), "2,3"),
    ]
    patch_position: Annotated[
        tuple[float, float],
        Option("X,Y", "The patch's centre, as shares of the frame.", ON_THE_ROAD, pair(float, ","), "0.5,0.8"),
    ]
    confidence: Annotated[float, Option("P", "The score from which detections are counted and drawn.", WORKING, float)]


class HardenOptions(ThreatOptions, ModelOptions, WeightsOptions, DataOptions, CommonHardenOptions, total=False):
    method: Annotated[str, Option("M", "free, pgd, fast, rfgsm or reuse.", "free")]
    threats: Annotated[str | Sequence[str] | None, Option("A,B", "noise, patch or both. [default: both]")]


class AllOptions(AuditOptions, HardenOptions, total=False):
    """Hardening runs two audits, so the task holds the options of both."""
