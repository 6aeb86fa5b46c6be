"""The figures of a detector's audit."""

from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from feint.video.attacks.perturbations import Added
from feint.video.auditing.measures import Measures
from feint.video.auditing.probes import COLUMNS, ROWS
from feint.video.metrics import HIT, IGNORED, MISS, Scores, judge
from feint.video.pictures import to_image, visualise

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CLASSES, MOST_BOXES = 4, 60
LABEL: dict[str, Any] = {"ha": "center", "va": "center", "bbox": {"color": "white", "alpha": 0.7, "pad": 1.5}}
OUTLINES = {HIT: "#22ff66", MISS: "#ff3030", IGNORED: "#d1d5db"}


def find_commonest(measures: Measures) -> list[str]:
    counts = measures.case.clean.objects
    return sorted((name for name in counts if counts[name]), key=counts.__getitem__, reverse=True)[:MOST_CLASSES]


def curves(measures: Measures, canvas: "Figure") -> None:
    names = find_commonest(measures)
    for axes, name in zip(canvas.subplots(1, len(names), squeeze=False, sharey=True)[0], names, strict=True):
        axes.plot(*_find_corners(measures.case.clean, name), color="black", label="clean")
        for label, result in measures.case.evidence.listed.items():
            axes.plot(*_find_corners(result.scores, name), ":" if result.attack is None else "-", label=label)
        axes.set(title=name, xlabel="Recall", xlim=(0, 1), ylim=(0, 1.02))
    canvas.axes[0].set_ylabel("Precision")
    canvas.legend(*canvas.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)


def frames(measures: Measures, canvas: "Figure") -> None:
    case = measures.case
    views = {"clean": (case.example[0, -1], case.clean)}
    views |= {
        name: (result.shown[1], result.scores)
        for name, result in case.evidence.listed.items()
        if result.attack and result.shown
    }
    for axes, (name, (frame, scores)) in zip(
        canvas.subplots(len(views), squeeze=False)[:, 0], views.items(), strict=True
    ):
        _picture(axes, to_image(frame), name)
        found, truth = scores.detections[case.richest[0]], scores.truths[case.richest[0]]
        for box in truth.boxes:
            _outline(axes, box, color="white", linestyle=":", linewidth=1)
        found = found.where((found.scores >= case.test.confidence).nonzero()[:MOST_BOXES, 0])
        for box, verdict in zip(found.boxes, judge(found, truth)[0].tolist(), strict=True):
            _outline(axes, box, color=OUTLINES[verdict], linewidth=1.2)


def perturbations(measures: Measures, canvas: "Figure") -> None:
    results = {name: result.perturbation for name, result in measures.case.evidence.listed.items() if result.attack}
    pictures = {name: visualise(Added(p.values[-1:]) if isinstance(p, Added) else p) for name, p in results.items()}
    grid = canvas.subplots(-(-len(pictures) // 2), min(2, len(pictures)), squeeze=False).flatten()
    for axes, (name, picture) in zip(grid, pictures.items(), strict=False):
        _picture(axes, picture, name)
    for axes in grid:
        axes.set_axis_off()


def frame_subsets(measures: Measures, canvas: "Figure") -> None:
    axes, rows, count = canvas.subplots(), measures.probes["frames"], measures.case.test.clips.frames
    keys = {"map": "fitted for all frames", "refitted": "fitted for these"}
    keys = {key: label for key, label in keys.items() if any(row[key] is not None for row in rows)} or {"map": ""}
    for index, (key, label) in enumerate(keys.items()):
        places = [row + 0.8 * (index + 0.5) / len(keys) - 0.4 for row in range(len(rows))]
        axes.barh(places, [100 * (row[key] or 0) for row in rows], 0.76 / len(keys), label=label)
    axes.axvline(100 * (measures.probes["clean_map"] or 0), color="black", linestyle=":", label="clean")
    names = [", ".join(f"t−{count - 1 - n}" if n < count - 1 else "t" for n in row["frames"]) for row in rows]
    axes.set_yticks(range(len(rows)), names)
    axes.set(xlabel="mAP, %", xlim=(0, 101), ylim=(len(rows) - 0.5, -0.5))
    canvas.legend(loc="outside upper right", ncols=3)


def positions(measures: Measures, canvas: "Figure") -> None:
    axes, (width, height) = canvas.subplots(), measures.case.test.clips.shape
    rows = measures.probes["positions"]
    left = [100 * min(row[key] for key in ("map", "refitted") if row[key] is not None) for row in rows]
    _picture(axes, to_image(measures.case.example[0, -1]), "")
    grid, top = np.reshape(left, (ROWS, COLUMNS)), 100 * measures.probes["clean_map"]
    axes.imshow(grid, "RdYlBu", vmin=0, vmax=max(top, 1), alpha=0.6, extent=(0, width, height, 0))
    for row, value in zip(rows, left, strict=True):
        axes.text(row["position"][0] * width, row["position"][1] * height, f"{value:.0f}", **LABEL)


def _find_corners(scores: Scores, name: str) -> tuple[Tensor, Tensor]:
    """The corners of the curve: false detections after the last hit change nothing."""
    recall, precision = scores.curve(name)
    hits = recall.diff(prepend=recall.new_zeros(1)).nonzero()[:, 0]
    hits = hits[:: max(1, len(hits) // 200)]
    return recall[hits], precision.flip(0).cummax(0).values.flip(0)[hits]


def _picture(axes: "Axes", picture: Any, title: str) -> None:
    axes.imshow(picture, extent=(0, picture.shape[1], picture.shape[0], 0))
    axes.set(title=title, autoscale_on=False)
    axes.set_axis_off()


def _outline(axes: "Axes", box: Tensor, **style: Any) -> None:
    axes.plot(box[[0, 2, 2, 0, 0]], box[[1, 1, 3, 3, 1]], **style)
