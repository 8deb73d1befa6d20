import csv
import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ssm_hf.errors import InputError
from ssm_hf.formats.tables import sheets
from ssm_hf.formats.tables.table import read_table, write_table
from ssm_hf.formats.tables.times import read_times
from tests.lab_builders import write_rows


def table_of(tmp_path, text, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(path, **options)


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y\nNA,1.5,2\n007,1300.75,4\n",
        "\ufeffname,x,y\r\nNA,1.5,2\r\n007,1300.75,4",
        "name,x,y\rNA,1.5,2\r007,1300.75,4\r",
        "name\tx\ty\nNA\t1.5\t2\n007\t1300.75\t4\n",
        "name;x;y\nNA;1,5;2\n007;1300,75;4\n",
        "sep=;\nname;x;y\nNA;1,5;2\n007;1.300,75;4\n",
        "name;x;y\nNA;1,5;2\n007;1\u00a0300,75;4\n",
        'name, x, y\n"NA", 15e-1, 2.0\n 007 , "1,300.75", 4\n',
        'Cage, "four\nand five"\nname,x,y\nNA,1.5,2\n007,1300.75,4\n',
        "Cage 4, March,\n,,\nname,x,y\n\nNA,1.5,2\n  \n007,1300.75,4\n,,\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    table = table_of(tmp_path, text)
    assert table.header == ("name", "x", "y")
    assert table.texts(0).tolist() == ["NA", "007"]
    assert table.numbers([1, 2]).tolist() == [[1.5, 2], [1300.75, 4]]


ODD_LINES = [
    "",
    ",,",
    ",,,,,,",
    " 1 , 2,3",
    "1,2",
    '"a", "",3',
    '"a,b",2,3',
    '"a\nb",2,3',
    "e\u0301,'=1,\u00a03",
    "1,2,3,",
]


@given(
    st.lists(st.sampled_from(["1,2,3"] * 9 + ODD_LINES), max_size=30),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from([0, 198, 199, 250]),
    st.integers(2, 60),
)
def test_rows_read_as_the_csv_module_splits_them_anywhere_in_a_table(tmp_path, lines, end, above, block_rows):
    lines = ["0,0,0"] * above + lines
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sheets, "_block_rows", lambda *_: block_rows)
        cells = table_of(tmp_path, end.join(["a,b,c", *lines]), is_header=lambda keys: "c" in keys).cells
    tidied = (line.replace("e\u0301", "é").replace("'=", "=") for line in lines)
    rows = ([cell.strip() for cell in [*row, "", "", ""][:3]] for row in csv.reader(tidied, skipinitialspace=True))
    expected = [(number, *row) for number, row in enumerate(rows, 2) if any(row)]
    assert list(cells.itertuples(name=None)) == expected


@pytest.mark.parametrize("above", [0, 199, 500])
@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("1,2,,5", "has 4 cells, but the table has 2 columns"),
        ('"1,2\n3,4', "a quote is misplaced or never closed"),
        ('1,"eat\n2,sit\n3,"dig', "a quote is misplaced or never closed"),
    ],
)
def test_a_row_that_is_too_long_or_swallows_others_is_named_anywhere(tmp_path, above, lines, cause):
    with pytest.raises(InputError, match=f"table.csv, row {above + 2}: {cause}"):
        table_of(tmp_path, "x,y\n" + "1,2\n" * above + f"{lines}\n5,6\n", is_header=lambda keys: "y" in keys)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("x;y\n1,5;2,5\n3,5;4,5\n", [["1,5", "2,5"], ["3,5", "4,5"]]),
        ("x\ty\na\t1\nb\nc\t2\nd\n", [["a", "1"], ["b", ""], ["c", "2"], ["d", ""]]),
        ("x y\n 0.5  1\n-0.5 12\n", [["0.5", "1"], ["-0.5", "12"]]),
        ("x\nin the nest\nin the open\n", [["in the nest"], ["in the open"]]),
    ],
)
def test_decimal_commas_short_rows_and_words_do_not_hide_the_separator(tmp_path, text, rows):
    assert table_of(tmp_path, text, is_header=lambda keys: "x" in keys).cells.to_numpy().tolist() == rows


def test_a_bad_cell_far_down_a_table_is_named(tmp_path):
    with pytest.raises(InputError, match="row 503: 'oops' in column 'y'"):
        table_of(tmp_path, "x,y\n" + "1,2\n" * 500 + "\n3,oops\n").numbers([0, 1])


def test_three_decimals_after_a_comma_are_decimals_between_semicolons(tmp_path):
    assert table_of(tmp_path, "x;y\n2,350;5,525\n").numbers([0, 1]).tolist() == [[2.35, 5.525]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x\ty\n1,234\t2\n", "row 2: '1,234' in column 'x' could hold a decimal or a thousands mark"),
        ("x;y\n1,5;1.234\n", "row 2: '1.234' in column 'y' could hold a decimal or a thousands mark"),
        ("Title\n\nx,y\n1,2\n\n3,#REF!\n", "row 6: '#REF!' in column 'y' is not a number"),
        ("x,y\n1,2\x00\x005\n", "row 2: .* in column 'y' is not a number"),
        ("x,y\n1,inf\n", "row 2: 'inf' in column 'y' is not a finite number"),
        ("x,y\n1,2\n3\n", "row 3: the empty cell in column 'y'"),
        ("x,y\n1,2\n1,2\n1,5,2\n", "row 4: has 3 cells, but the table has 2 columns"),
        ('x,y\n1,2\n"3,4\n5,6\n', "row 3: a quote is misplaced or never closed"),
        ("x,y\ncafé,2\n".encode("cp1252"), "is not UTF-8 text"),
        ("\n,,\n", "is empty"),
    ],
)
def test_a_bad_or_doubtful_cell_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        table_of(tmp_path, text).numbers([0, 1])


def test_missing_numbers_are_nan_when_allowed(tmp_path):
    values = table_of(tmp_path, "x,y\n1,\nNaN,2\nn/a,3\n").numbers([0, 1], missing=True)
    np.testing.assert_array_equal(values, [[1, np.nan], [np.nan, 2], [np.nan, 3]])


def test_a_first_row_of_numbers_is_data(tmp_path):
    assert table_of(tmp_path, "1,-2e3\n3,4\n").numbers([0, 1]).tolist() == [[1, -2000], [3, 4]]


@pytest.mark.parametrize("name", ["cut.csv.gz", "cut.xlsx"])
def test_a_cut_off_file_is_refused(tmp_path, name):
    rows = [("x", "y"), *((i, i * i) for i in range(500))]
    whole = write_rows(tmp_path / name.removesuffix(".gz"), rows).read_bytes()
    (tmp_path / name).write_bytes((gzip.compress(whole) if name.endswith("gz") else whole)[:-200])
    with pytest.raises(InputError, match=r"cut off|not a whole"):
        read_table(tmp_path / name)


def test_the_size_limit_holds_for_what_a_file_unpacks_to(tmp_path):
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"1234567,1234567\n" * 200_000))
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", " " * 2_000_000)
    for name in ("big.csv.gz", "big.xlsx"):
        with pytest.raises(InputError, match="more than the 1 MB allowed"):
            read_table(tmp_path / name, max_bytes=1_000_000)


def test_short_rows_under_a_wide_header_meet_the_limit_on_cells(tmp_path):
    text = ",".join(f"c{i}" for i in range(1000)) + "\n" + "1\n" * 1000
    with pytest.raises(InputError, match="cells allowed"):
        table_of(tmp_path, text, is_header=lambda keys: "c0" in keys, max_bytes=100_000)


def test_a_workbook_keeps_the_zeros_that_a_cell_shows(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["video"])
    book.active.append([7])
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "book.xlsx")
    assert read_table(tmp_path / "book.xlsx").texts(0).tolist() == ["007"]


@given(st.lists(st.text("=+-@'\",;a1 (\n", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=5))
def test_written_text_is_no_formula_and_reads_back_unchanged(tmp_path, labels):
    path = tmp_path / "out.csv"
    write_table(pd.DataFrame({"=label": ["=SUM(A1)", *labels], "x": -1.5}), path)
    with path.open(newline="") as file:
        assert not any(row[0].startswith(tuple("=+-@")) for row in csv.reader(file))
    table = read_table(path)
    assert table.header == ("=label", "x")
    assert table.texts(0).tolist() == ["=SUM(A1)", *labels]
    assert (table.numbers([1]) == -1.5).all()


@pytest.mark.parametrize(
    ("header", "text", "seconds"),
    [
        ("start", "1:02.5", 62.5),
        ("start", "75:00", 4500),
        ("start", "01:01:02,25", 3662.25),
        ("start", "12.5 s", 12.5),
        ("start_ms", "1500", 1.5),
        ("startMs", "1500", 1.5),
        ("Begin Time - ss.msec", "1.5", 1.5),
        ("Start (min)", "1.5", 90),
        ("Start (min)", "1:30", 90),
        ("Start (mm:ss)", "1:30", 90),
        ("Start (hh:mm)", "1:30", 5400),
    ],
)
def test_times_become_seconds(tmp_path, header, text, seconds):
    table = read_table(write_rows(tmp_path / "t.csv", [("label", header), ("x", text)]))
    assert read_times(table, [1]).tolist() == [[seconds]]


@pytest.mark.parametrize(
    ("header", "text"), [("start", "0:00:01:15"), ("start", "1:75"), ("start", "1:30 PM"), ("Start (mm:ss)", "1.30")]
)
def test_a_time_that_could_mean_two_things_is_refused(tmp_path, header, text):
    table = read_table(write_rows(tmp_path / "t.csv", [("label", header), ("x", text)]))
    with pytest.raises(InputError, match=f"row 2: '{text}'"):
        read_times(table, [1])


def test_a_typed_time_that_the_spreadsheet_took_for_hours_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["start"])
    book.active.append([1.5 / 24])
    book.active["A2"].number_format = "h:mm"
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match=r"row 2: '1:30.*hours and minutes"):
        read_times(read_table(tmp_path / "book.xlsx"), [0])
