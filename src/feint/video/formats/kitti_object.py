"""KITTI's object benchmark: `image_2/ID.png`, `label_2/ID.txt`, and `prev_2/ID_01.png` (the newest) to `_03`."""

from pathlib import Path

from feint.core.errors import require
from feint.video.formats import kitti
from feint.video.formats.index import IndexBuilder
from feint.video.formats.request import Request, images_in
from feint.video.formats.stray_labels import refuse_labelled

EARLIER = 3


def find(path: Path) -> Path | None:
    return kitti.home(path, "image_2")


def read(home: Path, request: Request) -> IndexBuilder:
    require(
        request.span <= EARLIER,
        f"{request.source}: a KITTI object sample has {EARLIER} earlier frames, but --frames {request.frames} with "
        f"--stride {request.stride} reaches back {request.span}. Lower either, or use KITTI tracking.",
    )
    images, earlier, labels = images_in(home / "image_2"), images_in(home / "prev_2"), home / "label_2"
    require(earlier or not request.span, f"{home / 'prev_2'}: no earlier frames are here. Add them, or use --frames 1.")
    index = IndexBuilder(request, kitti.CLASS_NAMES, labelled=labels.is_dir())
    if not index.labelled:
        refuse_labelled(home, {home / "image_2": images})
    for sample in index.pick("sample", images):
        names = [f"{sample}_{back:02}" for back in range(request.span, 0, -request.stride)]
        if all(name in earlier for name in names):
            objects = [label for *_, label in kitti.read_labels(labels / f"{sample}.txt")] if index.labelled else []
            index.add([*(earlier[name] for name in names), images[sample]], objects, sequence=None)
        else:
            index.skip("sample(s) without their earlier frames")
    if not request.parts:
        index.notes.append(
            f"Samples of {request.name} come from a few drives, so a random split of them leaks. "
            "Score on other footage, or pick split lists with PATH@train.txt and PATH@val.txt."
        )
    return index
