"""`feint series check`"""

import json
from typing import Annotated

import typer

import feint
from feint.cli.options import Device, Quiet, amounts, option
from feint.cli.series import Classes, Decimal, Fill, Group, Header, Id, Ignore, Layout, Output, Rows, Thresholds, Time


def check(
    file: Annotated[str, typer.Argument(metavar="FILE", help="New series, with or without labels.")],
    monitor: Annotated[str, option("FILE", "A saved monitor, or file.py:function.")],
    model: Annotated[str | None, option("MODEL", "A saved classifier, or file.py:function.", "--model")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every series.")] = False,
    layout: Layout = None, thresholds: Thresholds = None, fill: Fill = None, output: Output = None,
    classes: Classes = None,
    label: Annotated[str | None, option("COLUMN", "The labels, several 0/1 columns, or the word none.")] = None,
    id: Id = None, time: Time = None, group: Group = None, ignore: Ignore = None, decimal: Decimal = None,
    header: Header = None, rows: Rows = None, device: Device = None, quiet: Quiet = False,
    force: Annotated[bool, typer.Option("--force", help="Use a monitor that was fitted for another model.")] = False,
) -> None:  # fmt: skip
    """Score new series against a monitor. Alarms don't change the exit status.

    Example: feint series check new.csv --monitor out/monitor.safetensors --model out/model.safetensors
    """
    result = feint.series.check(
        file, monitor, model, classes=classes, layout=layout, thresholds=amounts("--thresholds", thresholds),
        fill=fill, output=output, device=device, quiet=quiet, force=force,
        label=label, id=id, time=time, group=group, ignore=ignore, decimal=decimal, header=header, rows=rows,
    )  # fmt: skip
    print(json.dumps(result.as_dict(), allow_nan=False) if as_json else result)
