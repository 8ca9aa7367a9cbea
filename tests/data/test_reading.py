import csv
import io
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stancemoe_hf.data import decoding, find_column, open_table, records, workbook
from stancemoe_hf.data.table import MAX_CELL_CHARACTERS, MAX_COLUMNS
from stancemoe_hf.model.errors import StanceMoEError

CLEAN = [["text", "label"], ["Café, at last", "None"], ["It’s “fine”", "NA"]]
LONG_ID = 1234567890123456789


def read(source, **options):
    with open_table(source, **options) as table:
        return [table.columns, *(row.cells for row in table)]


@pytest.fixture
def file(tmp_path):
    def write(content, name="posts.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "content",
    [
        'text,label\n"Café, at last",None\nIt’s “fine”,NA',
        "text;label\r\nCafé, at last;None\r\nIt’s “fine”;NA\r\n",
        "text\tlabel\rCafé, at last\tNone\rIt’s “fine”\tNA\r",
        "sep=;\ntext;label\nCafé, at last;None\nIt’s “fine”;NA\n",
        'Comments,\n"Coded in May, twice",\n,\ntext,label\n\n"Café, at last",None\n,\nIt’s “fine”,NA\n\n',
        "Posts, coded in May\ntext;label\nCafé, at last;None\nIt’s “fine”;NA\n",
        'text,label\n"Café, at last",None,\nIt’s “fine”,NA,\n',
        'text, label\n"Café, at last", None\nIt’s “fine”, "NA"\n',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(file, content, encoding):
    assert read(file(content, encoding=encoding)) == CLEAN


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    rows=st.lists(
        st.tuples(st.text(",;|\"' \r\néب😀a\\=", max_size=8), st.sampled_from(["NA", "-1", "007"])), min_size=1
    ),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    order=st.sampled_from([1, -1]),
)
def test_any_dialect_reads_back_the_same(tmp_path_factory, rows, separator, quoting, encoding, order):
    table = [list(row)[::order] for row in [("text", "label"), *rows]]
    content = io.StringIO()
    csv.writer(content, delimiter=separator, quoting=quoting).writerows(table)
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    path.write_bytes(content.getvalue().encode(encoding))
    assert read(path) == table


@pytest.mark.parametrize(
    ("separator", "texts"),
    [
        ("\t", ['"never closed', "second", "third"]),
        ("\t", ['"opened here', "second", 'closed here"', "fourth"]),
        ("\t", ['"Wholly quoted"', 'a 5" nail']),
        (",", ['"Yes" she said', 'a 5" nail', "third"]),
        (",", ['"never closed', "second", "third"]),
    ],
)
def test_stray_quotes_stay_in_their_posts(file, separator, texts):
    table = [["text", "label"], *([text, "a"] for text in texts)]
    assert read(file("\n".join(map(separator.join, table)))) == table


def test_a_stray_quote_leaves_later_quoted_posts_whole(file):
    path = file('text,label\n"open,a\nnext,b\n"two\nlines, here",c\n')
    assert read(path)[1:] == [['"open', "a"], ["next", "b"], ["two\nlines, here", "c"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\nWell, no,a\nfine,b\n", "row 2 has 3 cell"),
        ("text,label\nfine,b\nWell, no,\n", "row 3 has 3 cell"),
        ('text,label\n"two\nlines",a\nbroken\nin two,b\n', "row 3 has 1 cell"),
        ('text,label\nfine,a\n"Well, cut sho', "row 3 has a quotation mark"),
        ("", "is empty"),
    ],
)
def test_rows_that_may_have_shifted_are_refused(file, content, message):
    with pytest.raises(StanceMoEError, match=message):
        read(file(content))


def test_one_column_keeps_its_commas(file):
    assert read(file('text\nWell, no; never\n"Yes, and\nsoon"\n""\n')) == [
        ["text"], ["Well, no; never"], ["Yes, and\nsoon"], [""]
    ]  # fmt: skip


def test_one_column_under_a_title(file):
    assert read(file("Export\n\ntext\nHi, there\nyo\n")) == [["text"], ["Hi, there"], ["yo"]]


def test_a_data_row_is_not_taken_for_the_header(file):
    assert read(file("id,kind,words\n1,post,hello\n"))[0] == ["id", "kind", "words"]


def test_txt_is_a_table_only_under_a_header(file):
    lines = ["Nice post, comment", "", '"Quoted"', "a\ttab"]
    assert read(file("\r\n".join(lines), "posts.txt")) == [["text"], *([line] for line in lines)]
    assert read(file("ID\tTweet\n1\tHi, all\n", "posts.txt")) == [["ID", "Tweet"], ["1", "Hi, all"]]


def test_a_first_post_with_a_tab_is_still_a_post(file):
    assert read(file("a\ttab\nno tab\n", "posts.txt")) == [["text"], ["a\ttab"], ["no tab"]]


def test_encoding_option_overrides(file):
    path = file("text\nПривет\n", encoding="cp1251")
    assert read(path, encoding="cp1251")[1] == ["Привет"]
    for encoding in ("utf-8", "klingon"):
        with pytest.raises(StanceMoEError, match="--encoding"):
            read(path, encoding=encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("size", [20, 22, 24])
def test_a_sample_that_ends_inside_a_character(file, monkeypatch, encoding, size):
    monkeypatch.setattr(decoding, "SAMPLE_BYTES", size)
    assert read(file("text\n" + "é😀 " * 20, encoding=encoding))[1] == ["é😀 " * 20]


RECORDS = [{"text": "007", "id": LONG_ID}, {"text": "2024-01-02", "id": None}]


@pytest.mark.parametrize("name", ["posts.json", "posts.jsonl"])
@pytest.mark.parametrize(
    "content", [json.dumps(RECORDS, indent=1), json.dumps(RECORDS[0]) + '\n\n{"text": "2024-01-02"}\n']
)
def test_json_keeps_digits_and_text(file, name, content):
    assert read(file(content, name)) == [["text", "id"], ["007", str(LONG_ID)], ["2024-01-02", ""]]


@pytest.mark.parametrize(
    "document", [{"version": 1, "data": [{"text": "a"}]}, {"text": ["a"]}, {"text": {"0": "a"}}, ["a"], {"text": "a"}]
)
def test_json_layouts(file, document):
    assert read(file(json.dumps(document), "posts.json")) == [["text"], ["a"]]


def test_half_an_emoji_in_json_becomes_a_whole_character(file):
    assert read(file('{"text": "cut \\ud83d"}', "posts.jsonl"))[1] == ["cut \ufffd"]


def test_workbook_with_notes_a_title_and_a_margin(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Coded")
    for row in ([], [None, "Study"], [], [None, "text", "label"], [None, "None", 1.0], [], [None, "x", -1]):
        sheet.append(row)
    book.save(tmp_path / "posts.xlsx")
    with open_table(tmp_path / "posts.xlsx") as table:
        text, label = find_column(table, " TEXT"), find_column(table, "label")
        assert [(row.number, row.text(text), row.text(label)) for row in table] == [(5, "None", "1"), (7, "x", "-1")]
        assert "'Coded'" in table.notices[-1]


def test_typed_sources_keep_digits_and_class_names(tmp_path):
    from datasets import ClassLabel, Dataset

    dataset = Dataset.from_dict({"id": [LONG_ID, None], "label": [1, -1]})
    dataset = dataset.cast_column("label", ClassLabel(names=["against", "favor"]))
    dataset.to_parquet(tmp_path / "saved.parquet")
    columns = {"id": [LONG_ID, None], "label": ["favor", None]}
    pq.write_table(pa.table(columns), tmp_path / "plain.parquet")
    frame = pd.DataFrame(columns | {"id": pd.array(columns["id"], dtype="Int64")})
    for source in (dataset, tmp_path / "saved.parquet", tmp_path / "plain.parquet", frame):
        assert read(source) == [["id", "label"], [str(LONG_ID), "favor"], ["", ""]]
    assert read(dataset.select([1, 0]))[2] == [str(LONG_ID), "favor"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "set").mkdir()
    return tmp_path / "set"


@pytest.mark.parametrize(("name", "separator"), [("train.csv", ","), ("train.tsv", "\t")])
def test_a_data_set_stored_as_csv_keeps_its_cells(folder, name, separator):
    rows = [["id", "label"], [str(LONG_ID), "None"], ["", "NA"], ["007", ""]]
    (folder / name).write_text("\n".join(map(separator.join, rows)))
    assert read("hf:set") == rows


def test_a_data_set_with_a_script_is_refused(folder):
    (folder / "set.py").write_text("")
    with pytest.raises(StanceMoEError, match="Download its data files"):
        read("hf:set")


def test_a_data_set_by_name_config_and_split(folder):
    splits = [{"split": split, "path": f"{split}.parquet"} for split in ("train", "test")]
    (folder / "README.md").write_text(
        f"---\nconfigs: {json.dumps([{'config_name': 'one', 'data_files': splits}])}\n---\n"
    )
    for split in ("train", "test"):
        pq.write_table(pa.table({"text": [split]}), folder / f"{split}.parquet")
    assert read("hf:set:one:test") == [["text"], ["test"]]
    assert read("hf:set") == [["text"], ["train"]]
    with pytest.raises(StanceMoEError, match="hf:NAME:CONFIG:SPLIT"):
        read("hf:set:two")


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.json", "a.jsonl", "a.docx"])
def test_a_file_that_is_not_what_its_name_says(file, name):
    with pytest.raises(StanceMoEError, match=name):
        read(file("text,label\n", name))


def test_limits(file, tmp_path, monkeypatch):
    assert len(read(file("text\n" + "a" * 1_000_000))[1][0]) == 1_000_000
    with pytest.raises(StanceMoEError, match="row 2 has a cell past the limit"):
        read(file("text\n" + "a" * (MAX_CELL_CHARACTERS + 2)))
    with pytest.raises(StanceMoEError, match="columns; the limit"):
        read(file("text" + ",x" * MAX_COLUMNS))
    for module in (workbook, records):
        monkeypatch.setattr(module, "MAX_UNPACKED_BYTES", 10)
    openpyxl.Workbook().save(tmp_path / "posts.xlsx")
    for path in (tmp_path / "posts.xlsx", file(json.dumps(RECORDS), "posts.json")):
        with pytest.raises(StanceMoEError, match="limit"):
            read(path)


def test_a_row_of_words_like_column_names_does_not_replace_the_header(file):
    assert read(file("id,type,media,body\n1,post,text,Hello\n"))[0] == ["id", "type", "media", "body"]


def test_a_txt_table_needs_only_its_text_column_named(file):
    assert read(file('id,week,text\n17,3,"Well, no"\n', "a.txt")) == [["id", "week", "text"], ["17", "3", "Well, no"]]


def test_a_number_too_long_for_a_sheet_gets_no_digits_that_the_sheet_does_not_show(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "text"], [1.23456789012345e18, "a"]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx")[1][0] == "1234567890123450000"
