import io
import unicodedata
from datetime import datetime, time, timedelta

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from teamsignals.core.errors import InputError
from teamsignals.formats.tables import grid
from teamsignals.formats.tables.table import parse_table, read_table, read_text

TURNS = ("person", "start", "end")
CLEAN = "person,start,end\nJosé,1.5,75.5\nNA,80,1250.125\n007,3,4\n1,5,6\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def table(text, *headers, name="t.csv"):
    return parse_table(text if isinstance(text, bytes) else text.encode(), name, *headers)


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


ROWS = [TURNS, ("José", 1.5, 75.5), ("NA", 80, 1250.125), ("007", 3, 4), (1, "5", 6)]
SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "semicolons and points": CLEAN.replace(",", ";"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "quoted decimal commas": CLEAN.replace("1.5,75.5", '"1,5","75,5"').replace(
        "1250.125", '"1250,125"'
    ),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": 'Turns, coded in "May"\n\n' + CLEAN,
    "padded title": "Turns;;\n;;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "case and spaces": CLEAN.replace("person,start", " PERSON ,Start\xa0").replace(",", ", "),
    "space before a quote": CLEAN.replace(",1.5", ', "1.5"'),
    "trailing commas": CLEAN.replace("\n", ",,\n"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "thousands": CLEAN.replace("1250.125", '"1,250.125"'),
    "german thousands": SEMICOLONS.replace("1250,125", "1.250,125"),
    "xlsx": workbook(ROWS),
    "xlsx with a title, after notes": workbook([["Read me"]], [["Turns"], [], *ROWS]),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(way):
    read = table(SAVED[way], TURNS)
    assert read.text("person") == ["José", "NA", "007", "1"]
    assert read.times("start").tolist() == [1.5, 80, 3, 5]
    assert read.numbers("end").tolist() == [75.5, 1250.125, 4, 6]


@pytest.mark.parametrize("name", ["José", "Müller", "Øyvind", "Иван", "李雷"])
def test_one_accented_name_is_enough_to_tell_utf8(tmp_path, name):
    (tmp_path / "t").write_bytes(f"person\r\n{name}\r\n{name}{name}".encode())
    assert read_text(tmp_path / "t") == f"person\n{name}\n{name}{name}"


def test_rows_keep_a_spreadsheets_numbers():
    read = table('Title\n\nperson,start,end\n"two\nlines",1,2\n\nshort,3\nb,4,5,\n', TURNS)
    assert read.rows.tolist() == [4, 6, 7]
    assert read.text("end") == ["2", "", "5"]
    assert read.preamble[0][0] == "Title"
    assert read.take(np.array([False, True, True])).where(1) == "t.csv, row 7"


@pytest.mark.parametrize(
    "text", ["1.5 2\n3 4\n", " 1,5   2 \n3 4", "1.5\t2\n3\t4", "1.5, 2\n3, 4", "1,5;2\n3;4"]
)
def test_bare_numbers_have_no_header(text):
    read = table(text)
    assert read.header == ("", "")
    assert [read.numbers(0).tolist(), read.numbers(1).tolist()] == [[1.5, 3], [2, 4]]


R_TABLES = {
    "write.table": '"Ann Lee" "Bob"\n"1" 5.5 50\n"2" 6.5 NA\n"4" 7.5 70\n',
    "with tabs": '"Ann Lee"\t"Bob"\n"1"\t5.5\t50\n"2"\t6.5\tNA\n"4"\t7.5\t70\n',
    "with commas": '"Ann Lee","Bob"\n"a",5.5,50\n"b",6.5,NA\n"c",7.5,70\n',
    "unquoted": "Ann Lee\tBob\n1\t5.5\t50\n2\t6.5\tNA\n3\t7.5\t70\n",
    "under a title": 'Motion\n\n"Ann Lee";"Bob"\n"1";5,5;50\n"2";6,5;NA\n"4";7,5;70\n',
    "no row names": '"Ann Lee" "Bob"\n5.5 50\n6.5 NA\n7.5 70\n',
    "write.csv": '"","Ann Lee","Bob"\n"1",5.5,50\n"2",6.5,NA\n"3",7.5,70\n',
    "pandas": ",Ann Lee,Bob\n0,5.5,50\n1,6.5,\n2,7.5,70\n",
}


@pytest.mark.parametrize("way", R_TABLES)
def test_row_names_shift_no_column(way):
    read = table(R_TABLES[way])
    assert read.numbers("Ann Lee").tolist() == [5.5, 6.5, 7.5]
    assert_array_equal(read.numbers("Bob"), [50, np.nan, 70])


def test_turns_from_r_keep_their_columns():
    read = table('"person" "start" "end"\n"1" "Ann Lee" 0 2\n"2" "Bob" 2 5\n', TURNS)
    assert (read.text("person"), read.text("end")) == (["Ann Lee", "Bob"], ["2", "5"])


@pytest.mark.parametrize(
    ("text", "header", "rows"),
    [
        ("2025-03-14 09:30:00,1\n2025-03-14 09:30:01,2\n", ("", ""), [1, 2]),
        ("0:00,60\n0:01,61\n", ("", ""), [1, 2]),
        ("2025-03-14\nhr\n60\n61\n", ("hr",), [3, 4]),
        ("2025\nt,hr\n0,60\n1,61\n", ("t", "hr"), [3, 4]),
        ("phase,hr\nrest,60\nrest,61\n,62\n,63\n", ("phase", "hr"), [2, 3, 4, 5]),
        ("t,a,b\n0,,\n1,,\n2,5,6\n3,5,6\n", ("t", "a", "b"), [2, 3, 4, 5]),
        (",7\n,8\n5,6\n5,6\n5,6\n", ("", ""), [1, 2, 3, 4, 5]),
        ("a,b,c\n# calibrated\n1,2,3\n4,5,6\n", ("a", "b", "c"), [2, 3, 4]),
        ("who,hr\nAnn,error\nBob,60\nCy,61\n", ("who", "hr"), [2, 3, 4]),
        ("who,hr\nAnn,\nBob,\nCy,\nDi,\nEd,61\n", ("who", "hr"), [2, 3, 4, 5, 6]),
        ('"Pulse"\n"t","hr"\n"0","60"\n"1","61"\n', ("t", "hr"), [3, 4]),
        ("t,hr\ns,bpm\n0,60\n1,61\n", ("t", "hr"), [2, 3, 4]),
        ("t\ta\n0\t5\t6\n1\t5\t6\n", ("t", "a", ""), [2, 3]),
        ("Name,Day\nAnn,Monday\nt,hr\n0:00,60\n0:01,61\n", ("t", "hr"), [4, 5]),
    ],
)
def test_no_row_of_data_is_taken_for_a_header_nor_a_header_for_a_title(text, header, rows):
    read = table(text)
    assert (read.header, read.rows.tolist()) == (header, rows)


def test_what_is_not_read_is_counted():
    read = table(workbook([["Pulse"], [], ["of Ann"], ("t", "hr"), (0, 60), (1, 61)], [["Bob"]]))
    title, sheets = read.unread()
    assert "2 rows above the table" in title
    assert "not Sheet1" in sheets


def test_a_decimal_mark_may_first_show_far_down():
    read = table("x,z\n" + "0,0\n" * 2000 + '"0,02","1,003"\n')
    assert read.numbers("z")[-1] == 1.003


def test_names_above_numbers_between_spaces_are_a_header():
    assert table("left right\n1 2\n3 4\n5 6\n").numbers("right").tolist() == [2, 4, 6]


def test_one_column_may_have_decimal_commas():
    read = table("pulse\n61,5\n\n62,25\n63,5\n")
    assert read.numbers("pulse").tolist() == [61.5, 62.25, 63.5]
    assert read.rows.tolist() == [2, 4, 5]


def test_a_header_is_found_under_a_devices_preamble(data):
    path = data / "exports" / "boris-tabular.csv"
    for read in read_table(path), read_table(path, TURNS, ("time", "subject", "status")):
        assert read.times("time")[:2].tolist() == [3.3, 7.75]
        assert read.rows[0] == 20


def test_motion_energy_equals_numpys_reading(data):
    path = data / "desert" / "motion" / "d114.txt"
    read = read_table(path)
    assert_array_equal(np.c_[read.numbers(0), read.numbers(1)], np.loadtxt(path))


@pytest.mark.parametrize("cell", ["75.5", "75,5", "75.5 s", "1:15.5", "00:01:15,500", "7.55e1"])
def test_times(cell):
    assert table(f"a;t\nx;{cell}\ny;-{cell}\nz;NA", ["t"]).times("t")[:2].tolist() == [75.5, -75.5]


@given(st.lists(st.integers(0, 12 * 3_600_000), min_size=1, max_size=5))
def test_clock_times_are_the_very_numbers_that_seconds_give(milliseconds):
    lines = [
        f"{ms // 60_000}:{ms // 1000 % 60:02}.{ms % 1000:03};"
        f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02},{ms % 1000:03}"
        for ms in milliseconds
    ]
    read = table("\n".join(["a;b", *lines]), "ab")
    assert read.times("a").tolist() == read.times("b").tolist() == [m / 1000 for m in milliseconds]


def test_a_workbooks_time_cells():
    cells = [time(0, 1, 15, 500_000), timedelta(seconds=75.5), datetime(2025, 3, 14, 9, 30)]
    read = table(workbook([("a", "b", "c"), cells]), name="t.xlsx")
    assert read.times("a").tolist() == read.times("b").tolist() == [75.5]
    assert read.text("c") == ["2025-03-14T09:30:00"]


def test_merged_cells_hold_for_each_row_and_an_error_is_not_an_empty_cell():
    book = openpyxl.Workbook()
    for row in TURNS, ("Ann", 1, 2), (None, "#REF!", 4):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save(file := io.BytesIO())
    read = table(file.getvalue(), TURNS)
    assert read.text("person") == ["Ann", "Ann"]
    with pytest.raises(InputError, match='row 3: start "#REF!" is not a time'):
        read.times("start")


def test_unknown_numbers_stay_unknown():
    assert np.isnan(table("a,b\nx,\nx,NA\nx,NaN\nx,#N/A", "ab").numbers("b")).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("person,start,end\n\na,soon,2", r't.csv, row 3: start "soon" is not a time; write'),
        ("person,start,end\na,1:75,2", 'row 2: start "1:75" is not a time'),
        ("person,start,end\na,inf,2", 'row 2: start "inf" is not a time'),
        ("person,start,end\na,,2", "row 2: start is empty; fill it in"),
        (
            'person,start,end\na,"1,500",2',
            "a fraction or thousands; write 1,5 or 1500",
        ),
        ("person;start;end\na;1.500;1600,5", "1.500 could be a fraction or thousands"),
        ("person,start,end\na,1,2\nb,1,5,2,5", "row 3: there are more cells than the header"),
        ('person,start,end\na,1,2\n"b,3,4\nc,5,6', "row 3: a quotation mark is never closed"),
        ("person,strat,end\na,1,2", "no column start; it has person, strat and end. Rename strat"),
        ("person,start,Start,end\na,1,2,3", "has 2 columns called start"),
        ("1,2\n3,4", "add a first row that names its columns"),
        ("", "t.csv is empty"),
        (" \n,,\n", "t.csv is empty"),
        (b"\x89PNG\0\0\0", "t.csv is not a text file"),
        (b"PK\x03\x04 cut off", "t.csv is not a workbook, is damaged"),
        (workbook(ROWS, ROWS), "on each of the sheets Sheet and Sheet1"),
        ("x," * 20_000, "over the limit of 16,384"),
        (workbook([TURNS, ("a", time(1, 15), time(2, 30))]), "01:15:00 may be minutes and seconds"),
    ],
    ids=lambda value: ascii(value[:30]) if isinstance(value, str) else "bytes",
)
def test_a_problem_names_file_row_cause_and_fix(text, message):
    with pytest.raises(InputError, match=message):
        table(text, TURNS).times("start", required=True)


def test_many_faulty_cells_are_counted_and_not_listed():
    with pytest.raises(InputError, match="995 more rows") as raised:
        table("a,b\n" + "1,x\n" * 1000, "ab").numbers("b")
    assert len(raised.value.problems) == 5


@given(st.text('ab1,;\t"\n .:-é', max_size=40) | st.binary(max_size=40))
def test_any_content_gives_a_table_or_a_clear_error(content):
    try:
        read = table(content, "ab")
    except InputError:
        return
    for position in range(len(read.header)):
        values, faulty = read.try_times(position)
        assert len(values) == len(read)
        assert all(read.fault(position, i).startswith("t.csv, row") for i in faulty.nonzero()[0])


@pytest.mark.parametrize("first", ['0,"1,200.5",2', "0,#DIV/0!,2", "about 0,1.5,2"])
@pytest.mark.parametrize("header", ["time,Ann,Bob", "time,1,007"])
def test_a_first_row_with_an_odd_cell_is_not_taken_for_the_header(header, first):
    read = table(f"Heart rate\n{header}\n{first}\n1,3,4\n2,5,6\n")
    assert (read.header, len(read)) == (tuple(header.split(",")), 3)


@pytest.mark.parametrize(
    ("page", "name"), [("cp1250", "Dvořák"), ("cp932", "山田"), ("utf-8", "Zoë")]
)
def test_a_legacy_file_is_read_in_the_code_page_of_this_computer(monkeypatch, page, name):
    monkeypatch.setattr(grid.locale, "getencoding", lambda: page)
    for encoding in page, "utf-8":
        assert table(f"person,start,end\n{name},1,2".encode(encoding)).text("person") == [name]


@given(
    st.lists(
        st.tuples(st.sampled_from(["Zoë", "NA", "007", "1", "Lee, A"]), st.integers(0, 10**7)),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", ".")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from(["", "Turns of Monday\n"]),
)
def test_any_mix_of_ways_to_save_gives_the_same_table(rows, marks, encoding, end, title):
    delimiter, mark = marks
    lines = [[" Person", "START ", "end"]]
    lines += [[f'"{name}"', f"{cs / 100:.2f}".replace(".", mark), "1:00"] for name, cs in rows]
    read = table((title + end.join(map(delimiter.join, lines))).encode(encoding), TURNS)
    assert read.text("person") == [name for name, _ in rows]
    assert read.times("start").tolist() == [cs / 100 for _, cs in rows]


def test_among_decimal_commas_a_workbook_s_number_is_sure_but_its_text_is_not():
    read = table(workbook([TURNS, ("a", 1.125, "2,5"), ("b", "3,5", "1.200")]), TURNS)
    assert read.times("start").tolist() == [1.125, 3.5]
    with pytest.raises(InputError, match=r"row 3: end 1\.200 could be a fraction or thousands"):
        read.times("end")


@given(
    st.lists(
        st.lists(st.sampled_from(["1", "2.5", "", " ", "x y", "'=a"]), max_size=3), max_size=5
    ),
    st.sampled_from(",;\t"),
)
def test_a_short_table_is_split_as_a_long_one_is(rows, delimiter):
    text = "\n".join(map(delimiter.join, [TURNS, *rows]))
    short, long = (table(text + "\n" * lines, TURNS) for lines in (0, 1000))
    assert (short.header, short.columns) == (long.header, long.columns)
    assert_array_equal(short.rows, long.rows)
