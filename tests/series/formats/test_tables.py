import numpy as np
import pytest
from numpy.testing import assert_array_equal

from feint.core.errors import FeintError
from feint.series.formats import table as tables

X = np.array([[[0.5, -1.25, 1234.5]], [[2.5, 0.75, 3.5]], [[1.5, 4.25, -2.5]], [[3.25, 0.5, 8.5]]], np.float32)
Y = ["Défaut", "ok", "Défaut", "ok"]
ROWS = [",".join(map(str, series[0])) for series in X]


def table(header, layout):
    rows = [layout.format(row=row, x=values, y=Y[row], n=row % 2) for row, values in enumerate(ROWS)]
    return "".join(f"{line}\n" for line in [header, *rows] if line)


def quoted(text):
    return "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines())


SAVED = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16 with tabs": lambda text: text.replace(",", "\t").encode("utf-16"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: quoted(text).replace(".", ","),
    "thousands": lambda text: text.replace("1234.5", '"1,234.5"'),
    "blank rows": lambda text: text.replace("\n", "\n\n,,,\n"),
    "title": lambda text: "Pump tests,,,\n\n" + text,
    "title on two lines": lambda text: '"Pump tests,\nMarch"\n' + text,
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "margins": lambda text: "".join(f",{line},,\n" for line in text.splitlines()),
    "spaces": lambda text: text.replace(",", " , "),
    "minus sign": lambda text: text.replace("-", "−"),
    "decomposed accent": lambda text: text.replace("é", "e\u0301", 1),
    "no last line break": str.rstrip,
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("file", ["ucr.tsv", "wide.csv", "long.csv"])
def test_a_spreadsheet_s_file_reads_as_the_clean_one(encode, parse, file, save):
    records = parse(file, save(encode(file, X, Y).decode().replace("\t", ",")))
    assert_array_equal(records.x, X)
    assert list(records.y) == Y


@pytest.mark.parametrize(
    ("header", "layout", "options"),
    [
        ("", "{y},{x}", {}),
        ("", "{x},{y}", {}),
        ("", "{row},{x},{y}", {}),
        ("", "{y},{row},{x}", {"label": "1"}),
        ("", "run{row},{y},{x}", {}),
        (",0,1,2,Class", "{row},{x},{y}", {}),
        ("Unnamed: 0,target,t0,t1,t2", "{row},{y},{x}", {}),
        ("file,0ms,5ms,10ms,state", "run{row}.wav,{x},{y}", {}),
        ("Jan,Feb,Mar,y", "{x},{y}", {}),
        ("label,900,850,800", "{y},{x}", {}),
        ("Rate,100\nlabel,t0,t1,t2", "{y},{x}", {}),
        ("state,0,1,2", "{y},{x}", {"header": True}),
        ("state,0,1,2", "{y},{x}", {"label": "state"}),
        ("age,state,t0,t1,t2", "4{n},{y},{x}", {"label": "State", "ignore": "age"}),
    ],
)
def test_wide_layouts(parse, header, layout, options):
    records = parse("a.csv", table(header, layout), **options)
    assert_array_equal(records.x, X)
    assert list(records.y) == Y


WIDE = table("label,t0,t1,t2", "{y},{x}")
LONG = "id,time,label,v\na,{},x,1.5\na,{},x,2.5\nb,{},z,3.5\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("label,t0,t1\n", "no series below the header"),
        (table("0,1,2,3", "{n},{x}"), "line 1: .* --header or --no-header"),
        (table("state,0,1,2", "{y},{x}"), "line 1: .* --header or --no-header"),
        ("0,1,2,3,4,0\n" + table("", "{x},{row}.5,7.5,{n}"), "line 1: .* --header or --no-header"),
        (table("", "{n},{x}").replace("-1.25", "#DIV/0!"), "line 1: .* --header or --no-header"),
        (table("", "{n},{x},{n}"), "columns 1 and 5 both look like labels.*--label"),
        (table("", "{x}"), "no column is clearly the label.*--label"),
        (table("label,class,t0,t1,t2", "{y},{n},{x}"), "may be the label.*--label"),
        (table("label,age,t0,t1,t2", "{y},4{n},{x}"), "'age' isn't named like the time steps.*--ignore"),
        (table("label,patient,t0,t1,t2", "{y},{n},{x}"), "--group patient"),
        (table("label,t1,t10,t2", "{y},{x}"), "out of order"),
        (table("label,t2,t1,t0", "{y},{x}"), "out of order"),
        (table("id,label,a,b,c", "{n},{y},{x}"), "line 4: an earlier row has this id.*--time"),
        (table("run,label,a,b,c", "{n},{y},{x}"), "'run' looks like an id.*--id and --time"),
        (table("id,date,label,a0,a1,a2", "{row},2024-01-01,{y},{x}"), "single row.*--ignore date"),
        (WIDE.replace("0.75", "n.d."), "line 3: 'n.d.' in column t1 isn't a number"),
        (WIDE.replace("0.75", "1_0"), "line 3: '1_0' in column t1 isn't a number"),
        (WIDE.replace("0.75", "1e39"), "line 3: a value is infinite"),
        (WIDE.replace("0.75,", ""), "line 3: 3 cells, but the table has 4 columns"),
        (WIDE.replace(".", ","), "line 2: 7 cells, but the table has 4 columns"),
        (WIDE.replace("ok", "", 1), "line 3: the label is missing"),
        (WIDE.replace("ok", '"ok', 1), "line 3: .*Check the quotes"),
        (WIDE.replace(",", ";").replace("0.75", "0,75"), "line 3: '0,75' has another decimal mark.*--decimal"),
        (WIDE + "ok,,,\n", "line 6: the series has no values"),
        (WIDE + "Total,7.75,4.25,1244\n", "line 6: 'Total' looks like a summary"),
        (2 * table("label,0,1,2", "{y},{x}"), "line 6: the header again"),
        ("ok,,,\n" + table("", "{y},{x}"), "line 1: the series has no values"),
        (table("", "{y},{x}")[:-5], "line 4: the file seems cut short"),
        ("label;t0;t1\na;1.250;7\nb;3;2.500\n", "line 2: '1.250' may be a fraction or over a thousand.*--decimal"),
        (LONG.format(0, 0, 0), "line 3: an earlier row has the same id and time"),
        (LONG.format(0, "", 0), "line 3: '' can't be read as a time"),
        (LONG.format("01/02/2024", "02/01/2024", "01/02/2024"), "day or the month first"),
        (LONG.format(0, 1, 0).replace("x,2.5", "z,2.5"), "line 3: 'label' differs"),
        (LONG.format(0, 1, 0).replace("b,", ","), "line 4: the id is missing"),
        (LONG.format(0, 1, 0).replace("id", "run"), "--id"),
        (LONG.format(0, 1, 0).replace("label", "state"), "--label"),
    ],
)
def test_doubt_and_damage_stop_with_the_cause(parse, text, message):
    with pytest.raises(FeintError, match=f"a.csv.*{message}"):
        parse("a.csv", text)


@pytest.mark.parametrize(("decimal", "values"), [(".", [1.25, 7]), (",", [1250, 7])])
def test_the_decimal_option_settles_thousands(parse, decimal, values):
    assert parse("a.csv", "label;t0;t1\na;1.250;7\nb;3;2.500\n", decimal=decimal).x[0, 0].tolist() == values


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("9", "10"),
        ("-0.5", "0.25"),
        ("t9", "t10"),
        ("1700000000000000001", "1700000000000000002"),
        ("9:59:59", "10:00:00"),
        ("2024-01-01T12:00:00+02:00", "2024-01-01T11:00:00Z"),
        ("31.01.2024 23:00", "01.02.2024 01:00"),
        ("12/31/2023", "1/1/2024"),
    ],
)
def test_times_order_the_rows(parse, earlier, later):
    assert parse("a.csv", LONG.format(later, earlier, earlier)).x[0, 0].tolist() == [2.5, 1.5]


def test_long_table_with_its_own_names(parse):
    text = "run,sec,who,af,st,y,T\n2,0,p,0,1,5,6\n1,1,q,1,1,3,4\n1,0,q,1,1,1,2\n"
    records = parse("a.csv", text, id="run", time="sec", group="who", label="af,st")
    assert_array_equal(records.x, [[[1, 3], [2, 4]], [[5, np.nan], [6, np.nan]]])
    assert (records.y.tolist(), records.classes, list(records.groups)) == ([[1, 1], [0, 1]], ("af", "st"), ["q", "p"])


def test_label_columns_hold_zeros_and_ones(parse):
    with pytest.raises(FeintError, match=r"line 3: .* 0 or 1"):
        parse("a.csv", "a,b,t0,t1\n1,0,1,2\n2,0,3,4\n", label="a,b")


def test_a_mistyped_column_gets_a_suggestion(parse):
    with pytest.raises(FeintError, match="Did you mean 'label'"):
        parse("a.csv", WIDE, label="lable")


def test_ucr_labels_padding_and_missing_values(parse):
    records = parse("a.txt", "  1.0000000e+00  0.5  NaN  2.5\n1 1.5 NaN NaN\n-1 3.5 0.5\n")
    assert_array_equal(records.x[:, 0], [[0.5, np.nan, 2.5], [1.5, np.nan, np.nan], [3.5, 0.5, np.nan]])
    assert list(records.y) == ["1", "1", "-1"]


def test_ucr_labels_need_not_repeat(parse):
    assert list(parse("a.tsv", table("", "{row},{x}")).y) == ["0", "1", "2", "3"]


def test_a_tsv_may_have_its_label_last(parse):
    assert_array_equal(parse("a.tsv", table("", "{x},{n}")).x, X)
    with pytest.raises(FeintError, match="column 1 or 5"):
        parse("a.tsv", table("", "{row},{x},{n}"))


@pytest.mark.parametrize("decimal", ".,")
def test_empty_cells_and_decimal_commas_are_read_in_blocks(parse, monkeypatch, decimal):
    monkeypatch.delattr(tables, "_spell_value")
    text = "t0;t1;t2;label;t3\n;;1#5;a,b.;\n2#5;;;0#5;3#5\n".replace("#", decimal)
    records = parse("a.csv", text)
    assert_array_equal(records.x[:, 0], [[np.nan, np.nan, 1.5, np.nan], [2.5, np.nan, np.nan, 3.5]])
    assert list(records.y) == ["a,b.", "0.5"]
    with pytest.raises(FeintError, match="line 2: the label is missing"):
        parse("a.csv", text.replace("a,b.", ""))


def test_any_spelling_of_nan_may_be_a_label_beside_empty_cells(parse):
    assert list(parse("a.csv", "label,t0,t1\nnAn,,1.5\nnan,2.5,\n").y) == ["nAn", "nan"]


def test_the_widest_of_many_long_rows_sets_the_length(parse):
    rows = [f"{row % 2}" + "\t0.25" * (501 if row == 151 else 500) + "\n" for row in range(300)]
    assert parse("a.tsv", "".join(rows)).x.shape == (300, 1, 501)
