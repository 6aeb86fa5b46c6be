import pytest

from feint.core.errors import FeintError

STEPS = "@RELATION r\n@ATTRIBUTE 'step one' REAL\n@attribute b numeric\n"
HEADER = STEPS + "@attribute c {'slow, left', \"it's\", a}\n@data\n"


def test_quoted_labels(parse):
    records = parse("a.arff", HEADER + "1, 2, 'slow, left'\n% note\n3,4,'it\\'s'\n")
    assert (records.x.tolist(), list(records.y)) == ([[[1, 2]], [[3, 4]]], ["slow, left", "it's"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (STEPS + "@data\n1,2", "line 3: .*regression"),
        (HEADER.replace("b numeric", "b string") + "1,x,a", "line 3: only the label"),
        (HEADER + "1,a", "line 6: the attributes call for 2 values"),
        (HEADER + "1,2,?", "line 6: the label is missing"),
        (HEADER + "1,2,z", "line 6: the label isn't among"),
        (HEADER + "{0 1, 2 a}", "line 6: .*sparse"),
    ],
)
def test_refusals(parse, text, message):
    with pytest.raises(FeintError, match=message):
        parse("a.arff", text)


def test_a_comment_at_a_line_s_end_is_no_part_of_the_label(parse):
    records = parse("a.arff", STEPS + "@attribute c string\n@data\n1,2,a % checked, twice\n3,4,'5 %'\n5,6,50%\n")
    assert list(records.y) == ["a", "5 %", "50%"]


def test_tabs_and_weights(parse):
    records = parse("a.arff", HEADER + "1\t2\ta\n3,4,a,{5}\n")
    assert (records.x.tolist(), list(records.y)) == ([[[1, 2]], [[3, 4]]], ["a", "a"])
