import csv
import json

import openpyxl
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stancemoe_hf.data import check_output, open_table, write_table
from stancemoe_hf.data.writing import SHEET_ROWS, SUFFIXES
from stancemoe_hf.model.errors import StanceMoEError

FORMULAS = ["=1+1", "+A1", "-2+3", "@user hi", "\t=1", "{=1}"]
NUMBERS = ["-1", "+1.5", "-1e-06", "-0,5", "007"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(texts=st.lists(st.text(",;\"'\t\r\n éب😀a0<&=@-\\", max_size=12), min_size=1, max_size=5))
@example(texts=["None", "1234567890123456789", "<r>a & b</r>", "http://a.example", "_x0041_", "\x01", " a "])
@example(texts=["@user hi", "'@user' hi", "''=1", "- bridge", "'-1", "-1", " +x", "a,NA\n1,b"])
def test_a_written_table_reads_back_the_same(tmp_path_factory, suffix, texts):
    path = tmp_path_factory.getbasetemp() / f"round{suffix}"
    rows = [[str(number), text, "NA"] for number, text in enumerate(texts)]
    write_table(path, ["id", "text", "label"], rows)
    with open_table(path) as table:
        assert (table.columns, [row.cells for row in table]) == (["id", "text", "label"], rows)


def test_csv_guards_formulas_and_never_numbers(tmp_path):
    write_table(tmp_path / "a.csv", ["=head"], [[cell] for cell in FORMULAS[:-1] + NUMBERS])
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as handle:
        assert [cell for (cell,) in csv.reader(handle)] == ["'" + cell for cell in ["=head", *FORMULAS[:-1]]] + NUMBERS


def test_a_workbook_holds_formulas_and_long_ids_as_text(tmp_path):
    write_table(tmp_path / "a.xlsx", ["text"], [[cell] for cell in [*FORMULAS, 1234567890123456789, 0.5]])
    cells = [(cell.value, cell.data_type) for (cell,) in openpyxl.load_workbook(tmp_path / "a.xlsx").active]
    assert cells[1:] == [*((text, "s") for text in [*FORMULAS, "1234567890123456789"]), (0.5, "n")]


def test_repeated_names_lose_nothing(tmp_path):
    for name in ("a.jsonl", "a.parquet"):
        write_table(tmp_path / name, ["x", "x", "x_2"], [["=1", 0.5, None]], {"x_3": "float64"})
    expected = {"x": "=1", "x_3": 0.5, "x_2": None}
    assert json.loads((tmp_path / "a.jsonl").read_text()) == expected
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == [expected]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_write_leaves_the_old_file(tmp_path, suffix):
    def rows():
        yield ["new"]
        raise KeyboardInterrupt

    path = tmp_path / f"a{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(path, ["text"], rows())
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_what_a_workbook_cannot_hold_is_refused(tmp_path):
    with pytest.raises(StanceMoEError, match="32,767 characters"):
        write_table(tmp_path / "a.xlsx", ["text"], [["a" * 40_000]])
    with pytest.raises(StanceMoEError, match="1,048,575 rows"):
        check_output(tmp_path / "a.xlsx", rows=SHEET_ROWS + 1)


def test_guards_are_counted_and_come_off_after_another_program_saves_the_file(tmp_path, caplog):
    write_table(tmp_path / "a.csv", ["text", "predicted_label"], [["@user hi", "a"], ["fine", "a"]])
    assert "1 cell(s) got an apostrophe" in caplog.text
    (tmp_path / "b.csv").write_text((tmp_path / "a.csv").read_text("utf-8-sig"))
    with open_table(tmp_path / "b.csv") as table:
        assert [row.text(0) for row in table] == ["@user hi", "fine"]


@pytest.mark.parametrize(("texts", "encoding"), [(["'@a' hi"], "utf-8"), (["'@a' hi", "@b", "@c"], "utf-8-sig")])
def test_an_apostrophe_that_is_not_ours_stays(tmp_path, texts, encoding):
    (tmp_path / "a.csv").write_text("\n".join(["text", *texts]), encoding)
    with open_table(tmp_path / "a.csv") as table:
        assert [row.text(0) for row in table] == texts


def test_a_nested_nan_is_written_as_valid_json(tmp_path):
    write_table(tmp_path / "a.jsonl", ["a", "b"], [[float("inf"), [1, {"c": float("nan")}]]])
    assert (tmp_path / "a.jsonl").read_text() == '{"a": null, "b": [1, {"c": null}]}\n'
