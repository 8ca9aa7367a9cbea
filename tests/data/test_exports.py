"""Files as other programs export them: each gives the right posts, or a message that names the cause."""

import bz2
import gzip
import json
import lzma
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from stancemoe_hf.data import Columns, compression, find_column, open_table, read_posts, write_table
from stancemoe_hf.data.writing import SUFFIXES
from stancemoe_hf.model.errors import StanceMoEError

EXPORTS = Path(__file__).parents[1] / "fixtures" / "exports"
POSTS = [
    "Build the bridge now, the queue is unbearable.",
    "Keep our ferry, a bridge would spoil the bay.",
    "The council meets on Tuesday about the crossing.",
    "A bridge means my shift starts on time at last.",
    "The boat ride is the best part of my day.",
    "Does anyone know when the vote is?",
]
LABELS = ["Pro-Bridge", "Pro-Ferry", "Neutral"] * 2
CHOICES = "annotations.result.value.choices"


@pytest.fixture
def file(tmp_path):
    def write(content, name="posts.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def copied(source, path, columns=()):
    """What `predict` does with the input's own columns."""
    with open_table(source) as table:
        for name in columns:
            find_column(table, name)
        write_table(path, table.columns, (row.values for row in table))
    return path


@pytest.mark.parametrize(
    ("name", "columns", "skipped"),
    [
        ("doccano.jsonl", Columns(), ["blank label"] * 3),
        ("labelstudio_full.json", Columns("data.text", CHOICES), []),
        ("labelstudio_full.json", Columns("data.text", "annotations.0.result.0.value.choices.0"), []),
        ("prodigy_binary.jsonl", Columns(), ["rejected label"] * 3),
        ("qualtrics.csv", Columns("Q1"), []),
        ("r_write_csv.csv", Columns(), ["blank label"] * 3 + ["blank post"]),
        ("survey.dta", Columns(), []),
    ],
)
@pytest.mark.parametrize("through", [None, *SUFFIXES])
def test_an_export_gives_its_labelled_posts_also_after_we_rewrite_it(tmp_path, name, columns, skipped, through):
    source = copied(EXPORTS / name, tmp_path / f"copy{through}") if through else EXPORTS / name
    posts = read_posts(source, columns)
    assert (posts.texts, posts.labels, [why for _, why in posts.skipped]) == (POSTS, LABELS, skipped)


@pytest.mark.parametrize(
    ("name", "columns", "message"),
    [
        ("utf8-damaged.csv", Columns(), "line 3 has a byte that is not utf-8.*ferry\ufffd"),
        ("utf-16-le.csv", Columns(encoding="utf-16"), "--encoding utf-16-le"),
        ("labelstudio_full.json", Columns(), "dotted names hold text: 'data.text'"),
        ("labelstudio_full.json", Columns("data.text"), f"dotted names hold text: '{CHOICES}'"),
        ("twarc2_pages.jsonl", Columns("data"), "(?s)lists or objects.*hold text: 'data.text'"),
        ("twarc2_pages.jsonl", Columns("data.txt"), "No row .* has the field 'data.txt'"),
        ("xstance_form.jsonl", Columns(), "'topic' or 'question'"),
        ("no_header.csv", Columns(), "no header"),
        ("no_header.csv", Columns(POSTS[0], "Pro-Bridge"), "no header"),
        ("one-col-word.csv", Columns(), "holds 'Response'"),
        ("r_write_table.tsv", Columns(), "one name too few for every row"),
        ("two-stray-quotes.csv", Columns(), "row 2 .* joins 3 rows"),
        ("sparse-under.xlsx", Columns(), "row 9,991 and column 9,991"),
    ],
)
def test_what_would_be_misread_is_refused(name, columns, message):
    with pytest.raises(StanceMoEError, match=message):
        read_posts(EXPORTS / name, columns)


@pytest.mark.parametrize(
    ("name", "text", "texts", "notice"),
    [
        ("cp1256.csv", None, ["نعم للجسر", "لا للجسر"], "read as cp1256"),
        ("macroman.csv", None, ["It’s our café – “no” bridge", "Save the ferry"], "read as mac-roman"),
        ("telegram_result.json", None, [POSTS[1] + " #ferry"] * 2, ""),
        ("twarc2_pages.jsonl", "data.text", POSTS, "a row of its own"),
        ("one-col-word.csv", "Response", ["Build the bridge", "Save the ferry", "comment", "Vote on Thursday"], ""),
        ("coded.ods", None, ["Build the bridge now.", "Keep our ferry."], ""),
    ],
)
def test_an_export_gives_its_posts(tmp_path, caplog, name, text, texts, notice):
    assert read_posts(EXPORTS / name, Columns(text), labelled=False).texts == texts
    assert notice in caplog.text
    assert read_posts(copied(EXPORTS / name, tmp_path / "copy.csv"), Columns(text), labelled=False).texts == texts


@pytest.mark.parametrize(
    ("name", "notice"),
    [
        ("twarc2_flat_retweet.jsonl", "1 post(s) are retweets or tweets that the export cut short"),
        ("ids-numeric.xlsx", "the long numbers in 'id' were rounded"),
    ],
)
def test_damage_done_before_us_is_named_once(caplog, name, notice):
    read_posts(EXPORTS / name, labelled=False)
    assert caplog.text.count(notice) == 1


def test_merged_spellings_are_printed_and_two_numbers_are_not_one(caplog):
    assert read_posts(EXPORTS / "labels-merge.csv").labels == ["1.1", "1.10", "1.0", "1.0", "1 0", "10", "A", "A"]
    assert "'1' as '1.0', 'a' as 'A'" in caplog.text
    table = pd.DataFrame({"text": "a post", "label": "a", "target": ["Bridge", "bridge", "Bridge "]})
    assert read_posts(table).targets == ["Bridge"] * 3


@pytest.mark.parametrize("name", ["reddit_comments.ndjson", "reddit_comments.ndjson.gz", "reddit_comments.zst"])
def test_a_reddit_dump(name):
    posts = read_posts(EXPORTS / name, labelled=False)
    assert (posts.texts[:3], len(posts), [why for _, why in posts.skipped]) == (POSTS[:3], 4, ["deleted post"] * 2)


@pytest.mark.parametrize(("suffix", "pack"), [(".gz", gzip.compress), (".bz2", bz2.compress), (".xz", lzma.compress)])
def test_a_compressed_table_reads_and_a_cut_one_is_named(file, suffix, pack):
    packed = pack("text;label\nCafé, at last;a\n".encode("cp1252"))
    assert read_posts(file(packed, f"posts.csv{suffix}")).texts == ["Café, at last"]
    with pytest.raises(StanceMoEError, match=f"cut{suffix} is cut short"):
        read_posts(file(packed[:-12], f"cut{suffix}"))


def test_a_dump_packed_with_a_long_window(file):
    # A frame that declares a 2 GB window and holds one raw block.
    body = json_lines({"body": "Build it"}).encode()
    path = file(b"\x28\xb5\x2f\xfd\x00\xa8" + (len(body) << 3 | 1).to_bytes(3, "little") + body, "RC_2024-01.zst")
    with compression.open_bytes(path) as handle:
        assert handle.read() == body


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("perché è così", "cp1252"),
        ("£5 – too much…", "cp1252"),
        ("naïve", "cp1252"),
        ("Постройте мост сейчас", "cp1251"),
        ("Łódź płynie do mostu i żółć się leje", "cp1250"),
        ("我们应该建造这座桥", "gbk"),
    ],
)
def test_short_files_in_other_encodings(file, text, encoding):
    assert read_posts(file(f"text,label\n{text},a\n".encode(encoding))).texts == [text]


@pytest.mark.parametrize("damage", [b"\xff", b"\xe2\x80", b"\xd9"])
def test_a_damaged_byte_never_garbles_the_rest(file, damage):
    with pytest.raises(StanceMoEError, match="line 4 has a byte"):
        read_posts(file("text,label\rنعم \ufffd,a\rcafé,b\rcut ".encode() + damage + b",a\r"))


@pytest.mark.parametrize(
    "cells",
    [[12, 0], ["1,204", "3.5K"], [["Build", "it"], ["No", "way"]], ["['Build', 'it']"] * 2, ["http://a.example"] * 2],
)
def test_a_usual_name_is_not_enough_for_the_text(cells):
    table = pd.DataFrame({"tweet": cells, "label": "a"})
    with pytest.raises(StanceMoEError, match="cannot be 'tweet', which holds"):
        read_posts(table)
    assert read_posts(table.assign(body=POSTS[:2])).texts == POSTS[:2]


def test_a_usual_name_is_not_enough_for_the_label_or_the_target():
    table = pd.DataFrame({"text": "a post", "sentiment": [n / 17 for n in range(1, 17)]})
    with pytest.raises(StanceMoEError, match="cannot be 'sentiment', which holds fractions"):
        read_posts(table)
    table = table.assign(label="a", topic=range(16))
    with pytest.raises(StanceMoEError, match=r"cannot be 'topic'.*--no-target-column"):
        read_posts(table)
    assert read_posts(table, Columns(target="topic")).targets[:2] == ["0", "1"]
    assert len(read_posts(table, target="the bridge")) == 16


@pytest.mark.parametrize(
    ("last", "message"),
    [({"text": "b", "label": ["x", "y"]}, "row 201 has 2 labels"), ({"text": {"en": "b"}}, "row 201 has a list or")],
)
def test_a_late_cell_that_is_not_one_value(file, last, message):
    with pytest.raises(StanceMoEError, match=message):
        read_posts(file(json_lines(*[{"text": "a", "label": ["x"]}] * 200, last), "posts.jsonl"))


def test_the_training_datas_dotted_name_is_found_again(file):
    path = file(json_lines({"data": {"words": "Build it"}}, {"data": {}}), "posts.jsonl")
    assert read_posts(path, labelled=False, trained_on=Columns("data.words")).texts == ["Build it"]


@pytest.mark.parametrize(
    ("content", "text", "stored"),
    [
        ("Build the bridge now\nSave the ferry\n", "Build the bridge now", None),
        ("Never,Against\nNo,Against\n", "Never", None),
        ("What do you think of it?,stance\nNot much,Against\n", "What do you think of it?", "What do you think of it?"),
        ("Open answer,code\nNot much,Against\n", "Open answer", "Open answer"),
    ],
)
def test_a_name_that_may_be_a_post_is_not_kept(file, content, text, stored):
    assert read_posts(file(content), Columns(text), labelled=False).columns.text == stored


def test_a_survey_workbook_with_two_header_rows_and_error_cells(tmp_path):
    book = openpyxl.Workbook()
    rows = [["StartDate", "EndDate", "text", "label"], ["Start Date", "End Date", "What do you think?", "Your side"]]
    for row in [*rows, [1, 2, "Build it", "a"], [1, 2, "#NAME?", "a"], [1, 2, "Keep it", "#N/A"]]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    posts = read_posts(tmp_path / "a.xlsx")
    assert (posts.texts, [why for _, why in posts.skipped]) == (["Build it"], ["spreadsheet error"] * 2)


def test_a_stray_cell_far_out_in_an_open_document_sheet(tmp_path):
    far = (
        '<table:table-row table:number-rows-repeated="9000"><table:table-cell/></table:table-row><table:table-row>'
        '<table:table-cell table:number-columns-repeated="9000"/><table:table-cell office:value-type="string">'
        "<text:p>x</text:p></table:table-cell></table:table-row></table:table>"
    )
    with zipfile.ZipFile(EXPORTS / "coded.ods") as old, zipfile.ZipFile(tmp_path / "a.ods", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</table:table>", far.encode()))
    with pytest.raises(StanceMoEError, match="row 9,004 and column 9,001"):
        read_posts(tmp_path / "a.ods")


def test_an_old_excel_file():
    assert read_posts(EXPORTS / "coded.xls").labels == ["Pro-Bridge", "Pro-Ferry"]


def test_quoted_posts_of_several_lines_are_not_taken_for_stray_quotes(file):
    path = file('text,label\n"Well, no\nnever",a\n"It costs 1,000\nor more",b\n')
    assert read_posts(path).texts == ["Well, no\nnever", "It costs 1,000\nor more"]
    with pytest.raises(StanceMoEError, match="joins 2 rows"):
        read_posts(file('id,label,text\n1,a,"We will\n2,b,He said never"\n'))


def test_only_a_bare_na_among_quoted_cells_is_missing(file, caplog):
    assert read_posts(file('"text","label"\n"a,NA,b","NA"\n"c",NA\n')).texts == ["a,NA,b"]
    assert "The label 'NA' is read as a class" in caplog.text


def test_posts_that_are_only_links_numbers_or_json_are_still_posts():
    for texts in (["http://a.example", "http://b.example"], ["1", "2"], ['{"a": 1}', '{"b": 2}']):
        assert read_posts(texts, labelled=False).texts == texts


def test_columns_may_be_named_by_numbers(file):
    assert read_posts(file("Open answer,1,2\nNot much,1,1\n"), Columns("Open answer", ["1", "2"])).labels == ["1"]


def test_a_row_of_totals_is_not_a_post(file):
    assert read_posts(file("text,label\nYes,1\nTotal yes,1\nTotal,2\n")).labels == ["1", "1"]
