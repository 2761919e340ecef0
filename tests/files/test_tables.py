"""Text tables, written by pandas, NumPy and by hand."""

import numpy as np
import pandas as pd
import pytest

from sparsight.errors import InputError
from sparsight.files.tables.reader import read_table

VALUES = np.round(np.random.default_rng(0).normal(0, 900, (40, 3)), 4)
NAMES = ("time", "signal", "monitor")


def table(tmp_path, text, **options):
    (path := tmp_path / "table.csv").write_bytes(text.encode())
    return read_table(path, **options)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(
    "style",
    [
        {},
        {"sep": ";", "decimal": ","},
        {"sep": ";"},
        {"sep": "\t"},
        {"sep": "\t", "decimal": ",", "encoding": "utf-16"},
        {"sep": " ", "decimal": ","},
        {"sep": " ", "float_format": "%14.7e", "quoting": 3, "escapechar": " "},
        {"decimal": ","},
        {"quoting": 1},
        {"encoding": "utf-8-sig", "lineterminator": "\r\n"},
        {"encoding": "utf-16-le"},
        {"lineterminator": "\r"},
    ],
    ids=str,
)
def test_every_style_gives_the_same_numbers(tmp_path, style, header):
    pd.DataFrame(VALUES, columns=NAMES).to_csv(tmp_path / "t.csv", index=False, header=header, **style)
    found = read_table(tmp_path / "t.csv")
    np.testing.assert_allclose(found.values, VALUES, rtol=1e-12)
    assert found.names == (NAMES if header else None)
    assert list(found.lines) == list(range(1 + header, 41 + header))


@pytest.mark.parametrize(
    ("text", "names", "values", "lines"),
    [
        ("Run 7, bench 2\nRate,1000\n\na,b\n1.5,2\n\n,\n# pause\n3,4\n", ("a", "b"), [[1.5, 2], [3, 4]], [5, 9]),
        ("# u v\n1 2\n  3\t4 # late\n", ("u", "v"), [[1, 2], [3, 4]], [2, 3]),
        ("t (s)  y (V)\n1 2\n3 4\n", ("t (s)", "y (V)"), [[1, 2], [3, 4]], [2, 3]),
        ("t;y;\ns;mV;\n1;2,5;\n3;−4;\n", ("t", "y"), [[1, 2.5], [3, -4]], [3, 4]),
        (",a,b\n,1.5,2\n,3,4\n", ("a", "b"), [[1.5, 2], [3, 4]], [2, 3]),
        ("a,b,note\n1.5,2,\n3,4,\n", ("a", "b"), [[1.5, 2], [3, 4]], [2, 3]),
        (",0,1\n0,1.5,2\n1,3,4\n", ("", "0", "1"), [[0, 1.5, 2], [1, 3, 4]], [2, 3]),
        ("y\n1,5\n2,05\n3\n-4,5\n", ("y",), [[1.5], [2.05], [3], [-4.5]], [2, 3, 4, 5]),
        ("0,512\n1,498\n2,730\n", None, [[0, 512], [1, 498], [2, 730]], [1, 2, 3]),
        ("a,b\n7,5\n2,8\n", ("a", "b"), [[7, 5], [2, 8]], [2, 3]),
        ("1.234,5;2\n7,25;1.000\n", None, [[1234.5, 2], [7.25, 1000]], [1, 2]),
        ('"1,234.5",2\n7.25,"1,000"\n', None, [[1234.5, 2], [7.25, 1000]], [1, 2]),
    ],
)
def test_titles_comments_and_marks(tmp_path, text, names, values, lines):
    found = table(tmp_path, text)
    assert (found.names, found.values.tolist(), found.lines.tolist()) == (names, values, lines)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1.5,2\n\n3,over\n5,6\n", r"line 4, column 2 \(b\) holds 'over'"),
        ("1.5,over\n3,4\n5,6\n", "line 1, column 2 holds 'over'"),
        ("y\nNaN\n1.5\n2\n", "line 2, column 1 .* 'NaN'"),
        ("1.5\n#N/A\n2\n", "line 2, column 1 holds '#N/A'"),
        ("a,b\n(1.5),(2)\n3,4.5\n", r"line 2, column 1 \(a\)"),
        ("0.5 V\n1.5\n2\n", "line 1"),
        ("1.5\n1e999\n2\n", "line 2"),
        ("1.5,2,3\n4,,6\n7,8,9\n", "line 2, column 2 is empty"),
        ("1.5,2,3\n4,5\n7,8,9\n", "line 2 has 2 of the 3"),
        ("1.5,2\n4,5,6\n7,8,9\n", "line 1 has 2 of the 3"),
        ("1,5;2\n3,5;4.25\n5,5;6\n", "line 2, column 2"),
        ("7,5\n2,8\n4,1\n", "one number with a decimal comma, or two columns"),
        ("1,234\t5\n987\t6\n", "could be a decimal mark, or set thousands apart"),
        ("1.234;5\n987;6\n", "could be a decimal mark, or set thousands apart"),
        ("a,b\nc,d\n", "no rows of numbers"),
        ("# nothing\n\n", "only comments"),
        ("PK\3\4 sheet", "save the sheet as CSV"),
    ],
)
def test_faults_and_ambiguities_are_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        table(tmp_path, text)


def test_a_stated_mark_settles_an_ambiguity(tmp_path):
    assert table(tmp_path, "7,5\n2,8\n", decimal="comma").values.tolist() == [[7.5], [2.8]]
    assert table(tmp_path, "7,5\n2,8\n", decimal="point").values.tolist() == [[7, 5], [2, 8]]
    assert table(tmp_path, "1,234\t5\n987\t6\n", decimal="point").values.tolist() == [[1234, 5], [987, 6]]


def test_clock_times_and_words_are_left_out_on_request(tmp_path):
    text = "when,file,y\n2026-03-01 10:00:00.5,p1.png,1.5\n2026-03-01 10:00:01.0,p2.png,2.5\n"
    found = table(tmp_path, text, labels=True)
    assert (found.names, found.values.tolist()) == (("y",), [[1.5], [2.5]])
    with pytest.raises(InputError, match="line 2, column 1"):
        table(tmp_path, text)
    with pytest.raises(InputError, match="line 2, column 3"):
        table(tmp_path, text.replace("1.5", "over"), labels=True)
    with pytest.raises(InputError, match="line 4 sums up"):
        table(tmp_path, text + "Total,all,4\n", labels=True)
