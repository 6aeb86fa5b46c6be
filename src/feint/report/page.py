"""A report as one HTML page that needs no network and no scripts."""

import base64
import io
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import jinja2
import matplotlib as mpl
import matplotlib.figure
from rich.cells import cell_len

from feint.report.parts import Command, Figure, Section, Table, printable

COLOURS = ["#2563eb", "#dc2626", "#059669", "#d97706", "#7c3aed", "#0891b2", "#db2777", "#4b5563"]
PHOTO_WIDTH = 1400  # pixels
PHONE_WIDTH = 4.4  # inches


def render(title: str, verdict: str, details: Sequence[str], sections: Sequence[Section]) -> str:
    loader = jinja2.PackageLoader("feint.report", ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, finalize=lambda v: printable(str(v)))
    pages.filters |= {"picture": _picture, "narrow": _narrow, "least_width": _least_width}
    pages.globals |= {"isinstance": isinstance, "Table": Table, "Figure": Figure, "Command": Command}
    widths = sorted({_least_width(part) for section in sections for part in section.parts if isinstance(part, Table)})
    page = pages.get_template("page.html")
    return page.render(title=title, verdict=verdict, details=details, sections=sections, widths=widths)


def _least_width(table: Table) -> int:
    """How many characters a table needs: words and short cells stay whole, and prose gets some room."""

    def needed(column: Sequence[str]) -> int:
        words = (cell_len(word) for cell in column for word in printable(cell).split())
        return max([*words, *(min(cell_len(cell), 20) for cell in column[1:])], default=0)

    return sum(needed(column) + 2 for column in zip_longest(table.columns, *table.rows, fillvalue=""))


def _narrow(figure: Figure) -> Figure:
    """Drawn again for a phone, where the wide one would shrink until its text can't be read."""
    return replace(figure, size=(min(figure.size[0], PHONE_WIDTH), figure.size[1]))


def _picture(figure: Figure) -> str:
    """A data URL. Text is never read as mathematics, and in an SVG the browser supplies its letters."""
    with mpl.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|constrained_layout not applied")
        mpl.rcdefaults()
        mpl.rc("text", parse_math=False)
        mpl.rc("svg", fonttype="none", hashsalt="feint")
        mpl.rc("savefig", bbox="tight", pad_inches=0.05)
        mpl.rc("font", size=9)
        mpl.rc("legend", frameon=False)
        mpl.rc("axes", prop_cycle=f"cycler(color={COLOURS})", titlesize=9, titlelocation="left")
        mpl.rc("axes.spines", top=False, right=False)
        canvas, image = matplotlib.figure.Figure(figure.size, layout="constrained"), io.BytesIO()
        figure.draw(canvas)
        if figure.photo:
            canvas.savefig(image, format="jpeg", dpi=PHOTO_WIDTH / figure.size[0], pil_kwargs={"quality": 80})
        else:
            canvas.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return f"data:image/{'jpeg' if figure.photo else 'svg+xml'};base64,{base64.b64encode(image.getvalue()).decode()}"
