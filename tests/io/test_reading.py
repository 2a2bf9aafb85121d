"""Files as people save and type them give the values of the clean file, or a message that names the cure."""

import datetime
import decimal
import gzip
import io
import sys
import zipfile

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

from riskmin import RiskminError
from riskmin.cli.wording import flag
from riskmin.errors import settings_spelled
from riskmin.io import source
from riskmin.io.files import read_file
from riskmin.io.parquet import list_pieces
from riskmin.io.source import ReadOptions
from riskmin.tables import limits
from riskmin.tables.columns import Reading, read_columns
from riskmin.tables.table import Table

CLEAN = "size,price,town\n1.5,1200,Zürich\n2.25,980,São Paulo\n3,15000,Zürich\n4.5,7,São Paulo\n"
EXPECTED = {
    "size": [1.5, 2.25, 3, 4.5],
    "price": [1200, 980, 15000, 7],
    "town": ["Zürich", "São Paulo", "Zürich", "São Paulo"],
}
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = "size;price;town\n1,5;1.200;Zürich\n2,25;980;São Paulo\n3;15.000;Zürich\n4,5;7;São Paulo\n"


@pytest.fixture(autouse=True)
def at_the_prompt():
    with settings_spelled(flag):
        yield


@pytest.fixture
def read(tmp_path):
    def read(content, wanted=("price",), **options):
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        settled = ReadOptions(**options)
        table = read_file(str(path), settled, wanted)
        read.notes = list(table.notes)
        columns = read_columns(table, dict.fromkeys(table.frame.columns), read.notes, settled)
        return {name: column.to_list() for name, (_, column) in columns.items()}

    return read


def cells(*texts, known=None, **options):
    notes = []
    table = Table(pl.DataFrame({"x": list(texts)}, {"x": pl.String}))
    _, column = read_columns(table, {"x": known}, notes, ReadOptions(**options))["x"]
    return column.to_list(), " ".join(notes)


def workbook(**sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd/mm/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for line, row in enumerate(rows):
                sheet.write_row(line, 0, row)
    return content.getvalue()


def parquet():
    content = io.BytesIO()
    pl.DataFrame(EXPECTED, strict=False).write_parquet(content)
    return content.getvalue()


ROWS = [list(EXPECTED), *map(list, zip(*EXPECTED.values(), strict=True))]
VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace("São Paulo", '"São Paulo"').replace(",", "   "),
    "german": GERMAN,
    "french": GERMAN.replace(".", "\u202f"),
    "swiss": GERMAN.replace(".", "'").replace(",", "."),
    "declared separator": "sep=;\n" + GERMAN,
    "currency": CLEAN.replace("1200", '"$1,200"').replace("980", "$980").replace("15000", '"$15,000.00"'),
    "spaced quotes": CLEAN.replace(",", ", ").replace("1200", '"1,200"'),
    "mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big end": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Prices, by town\nprice\n\n" + CLEAN,
    "padded title": "Report,,\n,,\n" + CLEAN,
    "group names": "Flat,Flat,Place\n" + CLEAN,
    "units": f"{HEADER}\nm2,CHF,\n{BODY}",
    "totals": CLEAN + "Total,17187,\nSource: the town hall\n",
    "empty rows": CLEAN.replace("\n3,", "\n\n , ,\n3,") + ",,\n\n",
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "separator after the rows only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "joined files": CLEAN.replace("\n3,", f"\n{HEADER}\n3,"),
    "padding": CLEAN.replace(",", " ,\u00a0"),
    "letter case": CLEAN.replace("15000,Zürich", "15000,zu\u0308rich"),
    "parquet": parquet(),
    "xlsx": workbook(Data=ROWS),
    "xlsx with notes and a title": workbook(Notes=[["See the next sheet"]], Data=[["Report"], [], *ROWS]),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_reads_as_the_clean_file(read, variant):
    assert read(VARIANTS[variant]) == EXPECTED


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert read_file("-", ReadOptions()).frame["price"].to_list() == ["1200", "980", "15000", "7"]


def test_options_settle_what_the_file_cannot(read):
    assert read("a,price\nТверь,1\n".encode("cp1251"), encoding="cp1251")["a"] == ["Тверь"]
    assert read("1,2\n3,4\n", header=0) == {"column1": [1, 3], "column2": [2, 4]}
    assert read("a,b\nc,d\n1,2\n", (), header=2) == {"c": [1], "d": [2]}
    assert read("a:b\n1:2\n", separator=":") == {"a": [1], "b": [2]}
    assert read("price;b\n1.234;1\n", decimal=",")["price"] == [1234]
    assert read("price;b\n1.234;1\n", decimal=".")["price"] == [1.234]


@pytest.mark.parametrize("form", ["a,price\n{},1\n", "{0},price\n{0}{0}x,1\n"])
def test_odd_letters_among_figures_keep_their_encoding(read, form):
    for letter in "éßÃ€°±’£§Ωж":
        for encoding in ("utf-8", "utf-16", "cp1252")[: 2 if letter in "Ωж" else 3]:
            assert letter in str(read(form.format(letter).encode(encoding)))
            assert bool(read.notes) == (encoding == "cp1252")


def test_folders_add_columns_but_never_replace_one(tmp_path):
    for town in ("S%C3%A3o Paulo", "__HIVE_DEFAULT_PARTITION__"):
        (folder := tmp_path / "size=0" / "rows" / f"town={town}").mkdir(parents=True)
        pl.DataFrame({"size": [1, 2, 3]}).write_parquet(folder / "0.parquet")
    pieces, columns = list_pieces(str(tmp_path / "size=0" / "rows"))
    assert columns == ["size", "town"]
    rows = [piece._replace(start=1, length=1).read().rows() for piece in pieces]
    assert rows == [[(2, "São Paulo")], [(2, None)]]


def test_odd_headers(read):
    assert read('"a" "price"\n"x" 1 2\n"y" 3 4\n"z" 5 6\n')["price"] == [2, 4, 6]
    assert read("a,a,price\n1,2,3\n") == {"a": [1], "a_2": [2], "price": [3]}
    assert read("400,410,price\n1,2,3\n4,5,6\n") == {"400": [1, 4], "410": [2, 5], "price": [3, 6]}
    assert read("price\n1,5\n\n2,5\n") == {"price": [1.5, None, 2.5]}


@pytest.mark.parametrize("gap", [" ", "   "])
def test_columns_aligned_by_spaces_and_a_tab(read, gap):
    rows = '18.0 8 307.0\t"chevelle malibu"\n15.0 8 ?\t"buick skylark 320"\n16.5 4 97.0\t"ford"\n'
    rows = rows.replace(" ", gap)
    columns = [[18, 15, 16.5], [8, 8, 4], [307, None, 97], ["chevelle malibu", "buick skylark 320", "ford"]]
    assert list(read(rows, ["column1"], header=0).values()) == columns
    for target in ("mpg", "name"):
        assert list(read("mpg cylinders size\tname\n" + rows, [target]).values()) == columns
    assert read("a b\tprice\n1 234 567\t1\n2 000 000\t2\n")["a b"] == [1234567, 2000000]


@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize("header", [None, 0])
def test_remarks_after_the_last_column(read, separator, header):
    rows = [f"{row}{separator}{row}.5" for row in range(10)]
    for row, remark in ((0, "outlier"), (4, "# see log 7"), (9, "(checked twice)")):
        rows[row] += separator + remark
    names = [f"a{separator}price"] * (header is None)
    table = read("\n".join(names + rows), header=header)
    assert list(table.values()) == [list(range(10)), [row + 0.5 for row in range(10)]]
    assert "3 remarks" in read.notes[0]


def test_a_header_one_name_short(read):
    table = read("HUE,EDGE\nSKY,0.3,1.2\nSKY,0.4,1.1\nPATH,0.1,2\n", ["column1"])
    assert table == {"column1": ["SKY", "SKY", "PATH"], "HUE": [0.3, 0.4, 0.1], "EDGE": [1.2, 1.1, 2]}


def test_parquet_from_pandas(read):
    frame = pd.DataFrame({"t": pd.date_range("2020-01-01 05:30", periods=2, tz="+05:30")})
    frame = frame.assign(
        **{unit: pd.period_range("2020-04-01", periods=2, freq=unit) for unit in "MQD"},
        band=pd.interval_range(0, 2),
    )
    table = read(frame.to_parquet())
    assert table["t"][0] == datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)
    assert all(table[unit] == [period.ordinal for period in frame[unit]] for unit in "MQD")
    assert len(set(table["band"])) == 2
    wide = pd.Series([decimal.Decimal("1.5")], dtype=pd.ArrowDtype(pa.decimal256(50, 2)))
    with pytest.raises(RiskminError, match=r"'amount', of the type Decimal\(precision=50"):
        read(wide.to_frame("amount").to_parquet())


def test_a_workbook_with_durations_times_and_a_new_error(read):
    content, edited = io.BytesIO(), io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet()
        sheet.write_row(1, 1, ["price", "took", "start"])
        for row, (price, days) in {2: (4, 0.25), 4: ("#DIV/0!", 1.5), 5: (6, 0.5)}.items():
            sheet.write_formula(row, 1, "=A1", None, price)
            sheet.write(row, 2, days, book.add_format({"num_format": "[h]:mm:ss"}))
            sheet.write(row, 3, days / 2, book.add_format({"num_format": "hh:mm"}))
    with zipfile.ZipFile(content) as old, zipfile.ZipFile(edited, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"#DIV/0!", b"#SPILL!"))
    table = read(edited.getvalue())
    assert table == {"price": [4, None, 6], "took": [21600, 129600, 43200], "start": [10800, 64800, 21600]}


def test_quotes_and_line_breaks_in_cells(read):
    table = read('price,item\n1,5" nail\n2,"two\nlines"\n3,"a ""b"", c"\n')
    assert table == {"price": [1, 2, 3], "item": ['5" nail', "two lines", 'a "b", c']}


def test_stray_quotes_that_swallow_rows_are_refused(read):
    with pytest.raises(RiskminError, match="line 2 holds the rows below"):
        read('price,item,size\n1,"nail,2\n3,bolt,4\n5,"screw,6\n7,nut,8\n')
    read('price,item,size\n1,"nail,2\n5,"screw,6\n7,nut,8\n')
    assert "line 2 seems to hold the rows below" in read.notes[0]


def test_a_row_of_gaps_is_still_a_row(read):
    assert read("a,price\nNA,NA\n1,2\n3,4\n5,\n")["a"] == [None, 1, 3, 5]


def test_short_rows_pass_only_where_remarks_are_left_off(read):
    assert read("a,price,remark\n1,2\n3,4,odd\n5,6\n")["price"] == [2, 4, 6]
    assert "2 short rows" in read.notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,price\n", "no rows"),
        ("% Flats\n@RELATION flats\n@attribute price numeric\n@data\n1\n", "an ARFF file"),
        ("a,price\n1,2,5\n1,3,5\n2,4,5\n", "Line 2 has 3 fields"),
        ("price town\n1 Bern\n2 La Chaux\n3 Bern\n", "Line 3 has 3 fields"),
        ("a,price,c\n1,2,3\n4,5\n6,7,8\n", "Line 3 has 2 fields but the header has 3"),
        ("a,price\n1,2\n\n3,4,5\n", "Line 4 has 3 fields"),
        ('a,price\n1,2\n"3,4\n5,6\n', "line 3 does not end"),
        ("price;b\n1.234;1\n", "'1.234' in 'price' on line 2 .* --decimal"),
        ("price\tb\n1,234\t1\n", "--decimal"),
        ("price,day\n1,01/02/2024\n", "'01/02/2024' .* --date-order"),
        ("price,day\n1,13/02/2024\n1,14/02/2024\n1,02/13/2024\n1,02/14/2024\n1,15/02/2024\n", "one way"),
        ("price;b\n1,5;1\n2,5;1\n3.5;1\n4.5;1\n5,5;1\n", "'3.5' .* line 4"),
        ("a,price\n1,2\n".encode("utf-16-le"), "--encoding utf-16-le"),
        (gzip.compress(CLEAN.encode())[:-9], "incomplete gzip"),
        (parquet()[:-20], "Parquet"),
        (workbook(Data=ROWS)[:-30], "not a workbook"),
        (workbook(Train=ROWS, Test=ROWS), "'Train', 'Test' .* --sheet"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(RiskminError, match=message):
        read(content)


def test_limits(read, monkeypatch):
    with pytest.raises(RiskminError, match="50,001 columns and the limit is 50,000"):
        read("a," * limits.COLUMNS + "price\n1\n")
    monkeypatch.setattr(limits, "FILE_BYTES", 10_000)
    with pytest.raises(RiskminError, match="take a sample"):
        read(gzip.compress(b"a,price\n" + b"1,2\n" * 10_000))


def test_a_large_file_is_refused_before_it_is_read(tmp_path, monkeypatch):
    with open(path := tmp_path / "large.csv", "wb") as file:
        file.truncate(2**20)
    monkeypatch.setattr(limits, "FILE_BYTES", 2**19)
    monkeypatch.setattr(source, "_bounded", None)
    monkeypatch.setattr(source, "_LARGE_BYTES", 2**18)
    with pytest.raises(RiskminError, match="take a sample"):
        read_file(str(path), ReadOptions())
    with pytest.raises(RiskminError, match="take a sample"):
        source._unzipped(gzip.compress(path.read_bytes()), "large.csv.gz")


def test_workbook_numbers_keep_every_digit(read):
    rows = [["price", "mixed", "plain", "text", "day"]]
    rows += [
        [1.234567890123e-12, 1e-11, 1.234, "1,5", datetime.date(2024, 2, 1)],
        [2.5, "?", 2.345, "2,5", None],
    ]
    assert read(workbook(One=ROWS, Two=rows), sheet="two") == {
        "price": [1.234567890123e-12, 2.5],
        "mixed": [1e-11, None],
        "plain": [1.234, 2.345],
        "text": [1.5, 2.5],
        "day": [datetime.datetime(2024, 2, 1), None],
    }
    with pytest.raises(RiskminError, match="did you mean 'Sales'"):
        read(workbook(Sales=ROWS), sheet="Sale")


@pytest.mark.parametrize(
    ("text", "value"),
    {
        **dict.fromkeys(["-1,234.5", "(1,234.50)", "1234.5-", "−1 234.5", "-$1,234.5", "$-1234.5"], -1234.5),
        **dict.fromkeys(["$(1,234.5)", "-1.2345E+03", "-１２３４．５", "-1234.5 €", "EUR -1234.5"], -1234.5),
        **{"12,34,567.5": 1234567.5, "12.5%": 12.5, ".5": 0.5, "+5.": 5},
        **dict.fromkeys(["", "NA", "?", ".", "#N/A", "n/a", "-", "NaN", "None", "#DIV/0!", "NULL"]),
    }.items(),
)
def test_numbers(text, value):
    values, notes = cells("0.25", "3", text)
    assert values == [0.25, 3, value]
    assert "not being a number" not in notes


@pytest.mark.parametrize("stray", ["about 5", "5a", "inf", "1,23,4", "(5", "1e999"])
def test_a_stray_word_is_a_noted_gap(stray):
    values, notes = cells("1.5", "2", stray, "4")
    assert values == [1.5, 2, None, 4]
    assert f"{stray!r} on row 3" in notes


def test_marked_numbers_are_numbers_with_a_note():
    values, notes = cells("<0.5", "1.5", "> 100", "143.9#", "65+", "7", "≤2", "3*")
    assert values == [0.5, 1.5, 100, 143.9, 65, 7, 2, 3] and "6 cells of 'x' like '<0.5'" in notes
    assert cells(*["<0,5"] * 30, *(f"{whole},5" for whole in range(20)))[0][29:32] == [0.5, 0.5, 1.5]


def test_codes_with_words_become_categories_with_a_note():
    values, notes = cells(*["0", "1", "2", "3+"] * 5)
    assert values[:4] == ["0", "1", "2", "3+"]
    assert "as categories" in notes and "'3+'" in notes


@pytest.mark.parametrize(
    "labels",
    [
        ("1. No", "2. Yes"),
        ("4th", "5th"),
        ("A1", "A2"),
        ("50-", "55-"),
        ("None", "-", "Na"),
        ("<=50K", ">50K"),
        ("<5", ">5"),
        ("08:00", "16:00"),
        ("2015Q1", "2015Q4"),
        ("MAR1", "DEC2"),
    ],
)
def test_labels_stay_labels(labels):
    assert cells(*labels * 3) == ([*labels * 3], "")


def test_a_shared_unit_is_dropped():
    assert cells("1 year", "2 years", "10 years")[0] == [1, 2, 10]


@pytest.mark.parametrize(
    "text",
    [
        *(
            "2024-01-31 18:30",
            "2024/1/31T18:30:00Z",
            "31/01/2024 6:30 PM",
            "1/31/24 18:30",
            "31.01.2024 18:30",
        ),
        *("31 Jan 2024 18:30", "January 31, 2024 18:30", "31-Jan-24 18:30", "2024-01-31T13:00:00.000-05:30"),
    ],
)
def test_dates(text):
    (moment,) = cells(text)[0]
    assert moment.replace(tzinfo=None) == datetime.datetime(2024, 1, 31, 18, 30)


@pytest.mark.parametrize(
    "text",
    [
        *("1Apr2015", "01APR15", "01APR2015:00:00:00", "1st April 2015", "2015-Apr-01", "04/2015", "4/2015"),
        *("Apr2015", "2015M04", "2015m4", "2015Q2", "2015-Q2", "Q2 2015", "2015-04-01/2015-04-07"),
    ],
)
def test_compact_dates_and_periods(text):
    assert cells(text, "2016-01-31")[0] == [datetime.datetime(2015, 4, 1), datetime.datetime(2016, 1, 31)]


def test_times_of_day_and_durations_are_seconds():
    values, notes = cells("08:30:00", "8:30:05 PM", "36:15:00.5", "1 days 02:00:00", "-1 days +23:00:00")
    assert values == [30600, 73805, 130500.5, 93600, -3600] and "as seconds" in notes
    assert cells("0:01", "23:59")[0] == [60, 86340]
    assert cells("1.5", "2", "12:30", "4")[0] == [1.5, 2, None, 4]


def test_years_of_two_digits_get_a_note_on_their_century():
    days, notes = cells("01/15/24", "11/25/63", "25-Nov-05")
    assert [day.year for day in days] == [2024, 1963, 2005] and "wrong century" in notes
    assert not cells("01/15/1936")[1]


def test_a_doubtful_date_follows_its_column_an_option_or_training():
    february = datetime.datetime(2024, 2, 1)
    assert cells("01/02/2024", "13/02/2024")[0][0] == february
    assert cells("02/01/2024", date_order="mdy")[0] == [february]
    assert cells("01/02/2024", known=Reading("x", "date", "dmy"))[0] == [february]


def test_a_column_is_read_as_in_training():
    assert cells("1.234", known=Reading("x", "number", ",", magnitude=2000))[0] == [1234]
    assert cells("1,234", known=Reading("x", "number", ",", magnitude=2))[0] == [1.234]
    values, notes = cells("1.234", known=Reading("x", "number", ",", magnitude=2))
    assert values == [1.234] and "unlike in training" in notes
    assert cells("1", "2", known=Reading("x", "category"))[0] == ["1", "2"]
    assert cells("12%", known=Reading("x", "number", magnitude=0.3))[0] == [0.12]
    assert cells("12%", known=Reading("x", "number", magnitude=30))[0] == [12]
    with pytest.raises(RiskminError, match="--decimal"):
        cells("1,234", known=Reading("x", "number", ".", magnitude=2), separator=";")
    with pytest.raises(RiskminError, match="convert it"):
        cells("$5", known=Reading("x", "number", unit="€"))
    with pytest.raises(RiskminError, match="held numbers in training, but row 1 has 'low'"):
        cells("low", "high", known=Reading("x", "number"))
