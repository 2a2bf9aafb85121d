"""Tables under one another are refused, and the pages of one table are joined."""

import pytest

from riskmin import RiskminError
from riskmin.io.files import read_file
from riskmin.io.source import ReadOptions

HEADER = "year,x,y\n"
ROWS = "".join(f"{2000 + row},{row},{2 * row}\n" for row in range(5))
NAMED = "".join(f"town {letter},{row},{2 * row}\n" for row, letter in enumerate("abcde"))


@pytest.fixture
def read(tmp_path):
    def read(text):
        (path := tmp_path / "data.csv").write_text(text)
        return read_file(str(path), ReadOptions(), ["y"]).frame

    return read


@pytest.mark.parametrize("rows", [ROWS, NAMED])
@pytest.mark.parametrize("padding", ["", ",,"])
@pytest.mark.parametrize("titles", [("Men", "Women", "Children"), ("2019", "2020", "2021")])
def test_tables_with_other_titles_are_refused(read, titles, padding, rows):
    tables = [f"{title}{padding}\n{HEADER}{rows}" for title in titles]
    for gap, lines in (("", "8, 15"), ("\n", "9, 17")):
        with pytest.raises(RiskminError, match=f"several tables.*{titles[1]}.* lines {lines}"):
            read(gap.join(tables))


def test_so_are_titles_under_one_header(read):
    with pytest.raises(RiskminError, match=r"several tables.* lines 8, 14"):
        read(f"Men,,\n{HEADER}{ROWS}Women,,\n{ROWS}Children,,\n{ROWS}")
    with pytest.raises(RiskminError, match="several tables"):
        read(f"{HEADER}Men,,\n{NAMED},,\nWomen,,\n{NAMED},,\nChildren,,\n{NAMED}")


def test_pages_of_one_table_are_joined(read):
    pages = [f"Sales - page {page} of 3\n{HEADER}{ROWS}Source: the shop\n" for page in (1, 2, 3)]
    assert read("".join(pages))["y"].to_list() == list("02468") * 3


def test_a_row_with_only_its_name_is_no_title(read):
    assert read(f"Towns\n{HEADER}{NAMED}town f,,\n{NAMED}town g,,\n{NAMED}").height == 17
