"""Weka's `.arff`: a series a line, with the label last. Several channels come as one `relational` attribute."""

import re
from contextlib import suppress
from dataclasses import replace

from feint.core.errors import FeintError, require
from feint.options.series import ReadOptions
from feint.series.formats.advice import advise_windows
from feint.series.formats.cells import comma_separated
from feint.series.formats.header import NAMES, check_step_order, normalise_name
from feint.series.formats.limits import LimitError, check_shape
from feint.series.formats.options import says_unlabelled
from feint.series.formats.recording import refuse_recording
from feint.series.formats.records import Records, gather, name_of, stack_channels
from feint.series.formats.shape import Shape
from feint.series.formats.table import Table
from feint.series.formats.tabulate import tabulate
from feint.series.formats.text import Text

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
FIELD = re.compile(rf"\s*({QUOTED}|[^,]+)")
ATTRIBUTE = re.compile(rf"\s*@attribute\s+({QUOTED}|[^\s{{]+)\s*(.*?)\s*", re.IGNORECASE)
NUMERIC = ("numeric", "real", "integer")


def parse(text: Text, options: ReadOptions, shape: Shape | None) -> Records:
    try:
        return _parse_series(text, options, shape)
    except LimitError:
        raise
    except FeintError as error:
        advised = error
        with suppress(FeintError):
            advised = advise_windows(error, as_table(text, options), shape)
        raise advised from None


def as_table(text: Text, options: ReadOptions) -> Table:
    """The attributes as columns. A last one that lists its values is the label, unless an option names another."""
    header, body = text.sections()
    found = [match for line in header.lines if (match := ATTRIBUTE.fullmatch(line))]
    is_flat = found and not any(match[2].lower() == "relational" for match in found)
    require(is_flat, f"{text.origin.source}: it has no row for each time step. Leave --window out.")
    names = [_unquote(match[1]) for match in found]
    if options.get("label") is None and found[-1][2].startswith("{"):
        options = {**options, "label": names[-1]}
    lines = [",".join(map(_quote, names))]
    lines += [re.sub(QUOTED, lambda match: _quote(_unquote(match[0])), _tidy(line)) for line in body.lines]
    origin = replace(body.origin, lines=[0, *body.origin.lines, 0])
    return tabulate(Text(origin, [*lines, ""]), {**options, "header": True}, delimiter=",")


def _quote(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def _parse_series(text: Text, options: ReadOptions, shape: Shape | None) -> Records:
    header, body = text.sections()
    labelled = shape is None or _has_labels(header, options, shape)
    names, declared = _attributes(header, labelled)
    steps = len(names)
    series, labels = [], []
    for row, line in enumerate(body.lines):
        where = body.origin.at(row)
        require(not line.lstrip().startswith("{"), f"{where}: feint doesn't read sparse rows. Save the file in full.")
        line = _tidy(line)
        values, label = _split(line.strip()) if labelled else (line.strip(), "")
        channels = [comma_separated(where, channel) for channel in values.strip("'\" \t").split("\\n")]
        require(
            all(len(channel) == steps for channel in channels),
            f"{where}: the attributes call for {steps} values a channel{', then the label' * labelled}. "
            "Write ? for a missing value.",
        )
        series.append(stack_channels(where, channels, len(body.lines)))
        labels.append("" if label == "?" else _unquote(label))
    records = gather(body.origin, series, labels, optional=shape is not None)
    unknown = [bool(declared and label) and label not in declared for label in records.y]
    body.origin.refuse(unknown, "the label isn't among those of the last @attribute. Correct one or the other.")
    if not any(line.lower().split()[-1] == "relational" for line in header.lines):
        refuse_recording(records, names, options, shape)
    check_step_order(text.origin.source, names)
    return records


def _has_labels(header: Text, options: ReadOptions, shape: Shape) -> bool:
    """A numeric last attribute is a step if it is named like the one before, or if the monitor's length needs it."""
    found = [match for line in header.lines if (match := ATTRIBUTE.fullmatch(line))]
    steps = [normalise_name(match[1]) for match in found if match[2].lower().startswith(NUMERIC)]
    if len(found) < 2 or not found[-1][2].lower().startswith(NUMERIC):
        return True
    alike = len({re.sub(r"\d+", "", name) for name in steps[-2:]}) == 1
    require(
        alike or says_unlabelled(options) or (len(steps) == shape.length and steps[-1] not in NAMES["label"]),
        f"{header.origin.source}: the last attribute, {found[-1][1]}, may hold labels or a time step. "
        "List its classes, as in {a,b}, or pass --label none if it holds values.",
    )
    return False


def _attributes(header: Text, labelled: bool) -> tuple[list[str], set[str]]:
    """The names of the steps, and the labels if they are declared."""
    found = {row: match for row, line in enumerate(header.lines) if (match := ATTRIBUTE.fullmatch(line))}
    kinds = {row: match[2] for row, match in found.items()}
    require(len(kinds) > 1, f"{header.origin.source}: expected an @attribute for each step, then one for the label.")
    last, label = kinds.popitem() if labelled else (0, "{}")
    require(
        label.startswith("{") or label.lower() == "string",
        f"{header.origin.at(last)}: the last attribute must list the classes, as in {{a,b}}. "
        "A numeric one means regression.",
    )
    for row, kind in kinds.items():
        if not kind.lower().startswith((*NUMERIC, "relational")):
            where = header.origin.at(row)
            raise FeintError(f"{where}: only the label may be other than numeric. Remove this one.")
    names = [_unquote(found[row][1]) for row, kind in kinds.items() if kind.lower().startswith(NUMERIC)]
    check_shape(header.origin.source, 1, 1, len(names))
    listed = FIELD.findall(label[1:].rpartition("}")[0])
    return names, {name_of(_unquote(field)) for field in listed}


def _tidy(line: str) -> str:
    """The line with commas between its values, and without a comment or a weight such as `,{5}` at its end."""
    line = _strip_comment(line).strip()
    line = re.sub(r"[,\s]\s*\{[\d.]+\}$", "", line) if line.endswith("}") else line
    return line if "," in line else re.sub(r"\t+", ",", line)


def _strip_comment(line: str) -> str:
    """The line up to a `%` that follows a space outside quotes. A label may end in one, as `50%` does."""
    unquoted = re.sub(QUOTED, lambda match: "_" * len(match[0]), line) if "%" in line else ""
    return line[: match.start()] if (match := re.search(r"\s%", unquoted)) else line


def _split(line: str) -> tuple[str, str]:
    """The values and the label, which may hold commas if it is quoted."""
    if line[-1] in "'\"" and (match := re.search(rf",\s*({QUOTED})$", line)):
        return line[: match.start()], match[1]
    values, _, label = line.rpartition(",")
    return values, label.strip()


def _unquote(field: str) -> str:
    return re.sub(r"\\(.)", r"\1", field[1:-1]) if re.fullmatch(QUOTED, field) else field
