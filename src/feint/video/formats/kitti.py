"""What KITTI's two layouts share: their classes, and the line that describes an object."""

from collections.abc import Iterator
from pathlib import Path

from feint.core.errors import require
from feint.video.formats.index import ClassNames, Label
from feint.video.formats.text import read_lines, read_number

CLASS_NAMES = ClassNames(
    names=("car", "pedestrian", "cyclist", "van", "truck", "tram", "person_sitting", "misc"),
    defaults=("car",),
    lookalikes={"van": "car", "person_sitting": "pedestrian"},
)
FIELDS = 15  # type, truncation, occlusion, angle, the 2D box, and seven for the 3D box; a score may follow


def home(path: Path, images: str) -> Path | None:
    """The folder that holds `images`, given that folder or the one above `training`."""
    return next((folder for folder in (path / "training", path) if (folder / images).is_dir()), None)


def read_labels(path: Path, lead: int = 0) -> Iterator[tuple[str, list[str], Label]]:
    """For each line: where it is, the `lead` fields in front of the object's, and the object."""
    require(path.is_file(), f"{path}: this label file is missing. Where there are no objects, leave an empty one.")
    for number, line in read_lines(path):
        where, fields = f"{path}, line {number}", line.split()
        require(
            len(fields) - lead in (FIELDS, FIELDS + 1),
            f"{where}: expected {lead + FIELDS} fields with spaces between them, but found {len(fields)}. "
            "Correct or remove the line.",
        )
        yield where, fields[:lead], _label(where, fields[lead].casefold(), fields[lead + 1 :])


def _label(where: str, name: str, fields: list[str]) -> Label:
    require(name[0].isalpha(), f"{where}: expected a type such as Car, but found {name!r}. Correct or remove the line.")
    left, top, right, bottom = [read_number(where, field) for field in fields][3:7]
    require(
        left <= right and top <= bottom,
        f"{where}: the box {' '.join(fields[3:7])} ends before it begins. Give its left, top, right and bottom.",
    )
    box = left, top, right, bottom
    if name == "dontcare":
        return Label(None, box, region=True)
    return Label(name, box)
