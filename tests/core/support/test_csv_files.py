"""The one writer of CSV."""

import csv
import io

from hypothesis import given, settings
from hypothesis import strategies as st

from marl_comm.core.support.csv_files import encode_csv, save_csv


def cells(data):
    return list(csv.reader(io.StringIO(data.decode(), newline="")))


@settings(derandomize=True, max_examples=200)
@given(st.text("=+-@\t\r\n,\"'a1é ", min_size=1), st.floats(allow_nan=False))
def test_text_stays_text_in_its_own_cell_and_numbers_stay_numbers(text, number):
    [[first, second, third]] = cells(encode_csv([[text, number, None]]))
    assert first in (text, f"'{text}") and first[0] not in "=+-@\t\r"
    assert (float(second), third) == (number, "")


def test_a_file_has_the_same_rows_with_floats_rounded(tmp_path):
    save_csv(tmp_path / "a.csv", iter([["steps", "=x"], [10**12 + 1, -1 / 3]]), digits=3)
    assert cells((tmp_path / "a.csv").read_bytes()) == [
        ["steps", "'=x"],
        ["1000000000001", "-0.333"],
    ]
