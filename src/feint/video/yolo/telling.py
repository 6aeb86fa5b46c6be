"""Telling which head a YOLO has, from what it makes of a test picture."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from feint.core.errors import FeintError, choose, require
from feint.video.frames import Size
from feint.video.yolo.heads import FAMILIES, Head, find_strides
from feint.video.yolo.names import COCO

LAYOUTS = {
    "yolov5": "(N, A, 5 + K): centre, sides, objectness and class scores",
    "yolov8": "(N, 4 + K, A): centre, sides and class scores",
    "yolov10": "(N, A, 6): corners, score and class",
    "yolox": "(N, A, 5 + K): offsets from each cell or centre and sides, objectness and class scores",
}


def draw_picture(size: Size) -> Tensor:
    """(1, 3, H, W) on the 0-1 scale: blocks of colour, always the same."""
    blocks = torch.rand(1, 3, 12, 12, generator=torch.Generator().manual_seed(0))
    return F.interpolate(blocks, size[::-1])


def tell_head(run: Callable[[Tensor], Tensor], canvas: Size, name: str | None, count: int | None, subject: str) -> Head:
    """The one head that fits. `run` gives the network's output for an input that it gets unscaled.

    `name` is the head that the user named, and `count` how many classes have names, where those are known.
    """
    if name is not None:
        choose("head", name, FAMILIES)
    picture = draw_picture(canvas)
    output = run(picture * 255 if name == "yolox" else picture)[0].float()
    got = f"{subject} returns {('N', *output.shape)} for frames of {canvas[0]}x{canvas[1]}".replace("'N'", "N")
    require(not output.isnan().any(), f"{got}, with NaN in it. Check its weights.")
    heads = [head for head in _list_readings(output, canvas, count) if name in (None, head.name)]
    require(
        heads or name is None,
        f"{got}, which isn't what --head {name} reads: {LAYOUTS.get(name or '')}, with scores from 0 to 1.",
    )
    require(
        heads,
        f"{got}, which no --head reads: a YOLO's boxes are followed by scores from 0 to 1. Export it with its head's "
        "last steps, or wrap it in a function that returns boxes and log-scores, and pass that as file.py:function.",
    )
    usual = [head for head in heads if _has_usual_shape(head, output, canvas, count)]
    if name is None:
        heads = [head for head in usual if head.name != "yolox" or head.strides or _reads_levels(run, picture, output)]
    else:  # only which way round it lies is left to tell
        fitting = usual or [head for head in heads if head.count == count] or heads
        heads = [min(fitting, key=lambda head: head.transposed != (name == "yolov8"))]
    if len(heads) > 1:  # rows of 4 + K and of 5 + K numbers differ only in K
        heads = [head for head in heads if head.count == (count or len(COCO))]
    if len(heads) != 1:
        raise FeintError(f"{got}, and its head can't be told from that. Name it with --head {'|'.join(FAMILIES)}.")
    return heads[0]


def _list_readings(output: Tensor, canvas: Size, count: int | None) -> Iterator[Head]:
    """Each head that could have given these values."""
    if output.shape[1] == 6 and _are_scores(output[:, 4]) and _are_labels(output[:, 5]):
        yield Head("yolov10", count or 0, relative=_are_shares(output[:, :4]))
    for transposed, rows in (False, output), (True, output.T):
        if rows.shape[1] < 5 or not _are_scores(rows[:, 4:]):
            continue
        boxes, width = rows[:, :4], rows.shape[1]
        shares, sized = _are_shares(boxes), bool((boxes[:, 2:] >= 0).all())
        # Centres lie all over the input, and offsets near their own cells.
        spread = bool(boxes[:, 0].max() - boxes[:, 0].min() > (0.5 if shares else canvas[0] / 2))
        head = Head("yolov8", width - 4, transposed, shares)
        if width > 5 and not (sized and spread) and (strides := find_strides(len(rows), canvas)):
            yield Head("yolox", width - 5, transposed, strides=strides)
        elif width > 5 and sized and (spread or not shares):
            yield replace(head, name="yolox", count=width - 5)
        if width > 5 and sized:
            yield replace(head, name="yolov5", count=width - 5)
        if sized or spread:  # a head that regresses distances directly may give negative sides
            yield head


def _has_usual_shape(head: Head, output: Tensor, canvas: Size, count: int | None) -> bool:
    """YOLOv5 has three anchors in each cell of its maps, and the others one. YOLOv6 fixes its objectness at 1."""
    rows = output.T if head.transposed else output
    one, three = (bool(find_strides(len(rows) / anchors, canvas)) for anchors in (1, 3))
    if head.name == "yolov10":
        return bool((rows[1:, 4] <= rows[:-1, 4]).all())  # best first
    if head.strides:
        return True
    if rows[:, 0].max() - rows[:, 0].min() <= (0.5 if head.relative else canvas[0] / 2):
        return False
    if one and (rows[:, 4] == 1).all() and rows.shape[1] > 5:
        return head.name == "yolov5"
    if head.name == "yolov8":
        return one and (head.transposed or head.count == (count or len(COCO)))
    return not head.transposed and (three if head.name == "yolov5" else one)


def _reads_levels(run: Callable[[Tensor], Tensor], picture: Tensor, output: Tensor) -> bool:
    """Whether the network sees next to nothing in a picture on the 0-1 scale, and isn't blinded by one on 0-255."""
    black, dim, bright = (rows[:, 4:].float() for rows in (run(0 * picture)[0], output, run(255 * picture)[0]))
    faint, strong = ((scores.logit(1e-7) - black.logit(1e-7)).abs().mean() for scores in (dim, bright))
    return bool(faint < strong / 4 and (bright == 1).float().mean() < 1e-3)


def _are_scores(values: Tensor) -> bool:
    return bool(((values > -1e-3) & (values < 1 + 1e-3)).all())


def _are_labels(values: Tensor) -> bool:
    return bool(((values == values.round()) & (values >= 0)).all())


def _are_shares(boxes: Tensor) -> bool:
    return bool(((boxes > -1) & (boxes < 3)).all())
