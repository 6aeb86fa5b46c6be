import re

import numpy as np
import pytest
import toys
from browser import check_page

from feint import series
from feint.report import Command, Figure, Report, Section, Table

LONG = "a_label_without_any_spaces_" * 6


def photo(figure):
    for axes in figure.subplots(2, 2).flat:
        axes.imshow(np.random.default_rng(0).random((375, 1242, 3)))
        axes.set_title("$x^$")


def test_a_series_report(tmp_path):
    data = toys.data(classes=3)
    model = toys.Linear(data.train.x, data.train.y)
    series.audit(model, data, attacks="pgd,minimal", judges=["outlier"], effort="quick", quiet=True, out=tmp_path)
    check_page(tmp_path / "report.html")


def test_long_words_wide_tables_commands_and_photographs(tmp_path):
    tables = [Table([f"Column {n}" for n in range(count)], [["100.0%"] * count]) for count in (1, 4, 6, 12, 40)]
    parts = [*tables, Table(["Class", LONG], [[LONG, "故障" * 30]], LONG), Command(f"feint {LONG}")]
    report = Report(LONG, LONG, [LONG], [Section(LONG, [*parts, Figure(photo, LONG, photo=True)])], {})
    (picture,) = re.findall(r'data:image/jpeg;base64,([^"]+)', report.html())
    assert len(picture) < 500_000
    check_page(report.save(tmp_path))


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ('<p style="width: 30rem">wide</p>', "phone width.*cut off"),
        ('<img src="beside.png">', "request"),
        ("<script>console.error('broken')</script>", "console"),
    ],
)
@pytest.mark.slow
def test_the_check_notices_a_bad_page(body, problem, tmp_path):
    (tmp_path / "page.html").write_text(f"<!doctype html>{body}")
    with pytest.raises(AssertionError, match=problem):
        check_page(tmp_path / "page.html")
