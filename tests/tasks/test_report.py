import csv
import shutil

import numpy as np
import pytest
import torch

from stancemoe_hf import Columns, Predictor, RunRecord, StanceMoEError, report, suspect_labels, train
from stancemoe_hf.cli import main
from stancemoe_hf.store.held_out import HeldOut
from stancemoe_hf.store.rows import save_rows
from stancemoe_hf.tasks.report.inspection import Inspection
from tests.conftest import write_csv
from tests.encoders import ROOT, ROWS

MARKUP = "</blockquote><script>document.title='ran'</script><img src=missing.png onerror=\"document.title='ran'\">"
ARABIC = "الجسر أفضل من العبارة، لكن التكلفة عالية!"


@pytest.fixture(scope="module")
def page(trained, tmp_path_factory):
    """The report of a model whose worst errors, and whose file's name, are awkward text."""
    model = shutil.copytree(trained, tmp_path_factory.mktemp("page") / "my-model")
    record = RunRecord.load(trained)
    posts, worst = record.data.posts, [error["origin"] for error in Inspection(trained, record).confident_errors()]
    for origin, text in zip(worst, [MARKUP, ARABIC, "=1+1 {{ 7 * 7 }} " + "w" * 3000], strict=False):
        row = posts.origins.index(origin)
        posts.texts[row], posts.origins[row] = text, MARKUP
    save_rows(record.data, model / "run")
    assert main(["report", str(model), "--output", str(model.parent / "report.html")]) == 0
    return model.parent / "report.html"


def test_the_page_holds_the_scores_of_the_record_and_a_baseline(page, trained):
    html = page.read_text(encoding="utf-8")
    assert f"macro-F1 was {100 * RunRecord.load(trained).metrics['test']['f1']:.1f}" in html
    assert html.count("TF-IDF baseline") == 2
    assert html.index("Better than TF-IDF?") < html.index("Next step") < html.index("<table")
    assert "<script" not in html and "{{ 7 * 7 }}" in html.replace("<mark>", "").replace("</mark>", "")
    assert str(trained.parent.parent) not in html


def test_the_spreadsheet_lists_every_disagreement_least_likely_first(page, trained):
    with page.with_name("report-suspect-labels.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    scored = RunRecord.load(trained).out_of_fold
    assert len(rows) == (scored.gold != scored.predicted).sum()
    assert all(row["label"] != row["suggested_label"] for row in rows)
    assert (np.diff([float(row["label_score"]) for row in rows]) >= 0).all()
    assert any(row["text"].startswith("'=1+1") for row in rows)


def test_a_changed_label_is_the_first_suspect(trained):
    scored, record = RunRecord.load(trained).out_of_fold, RunRecord.load(trained)
    row, label = np.unravel_index(scored.probabilities.argmin(), scored.logits.shape)
    record.data.posts.labels[row] = record.data.labels[label]
    assert suspect_labels(record)[0]["origin"] == record.data.posts.origins[row]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser(page):
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        tab, requests, messages = browser.new_page(), [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: messages.append(message.text))  # the policy reports what it blocks
        tab.goto(page.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
        assert not messages
        assert tab.title() == "my-model: stance model report"
        assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
        quotes = dict(
            tab.evaluate(
                "[...document.querySelectorAll('blockquote')].map(q => [q.textContent, getComputedStyle(q).direction])"
            )
        )
        assert (quotes[MARKUP], quotes[ARABIC]) == ("ltr", "rtl")
        tab.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        for width in (320, 390, 1280):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
        browser.close()


def test_errors_are_explained_by_the_fold_that_did_not_see_them(trained):
    record = RunRecord.load(trained)
    errors, scored = Inspection(trained, record).confident_errors(), record.out_of_fold
    assert len(errors) == 8
    for error in errors:
        row = scored.posts.origins.index(error["origin"])
        # The record's own scores may have been rounded to bf16.
        own = Predictor(trained / f"fold-{record.data.folds[row]}", precision="fp32")(scored.posts.texts[row])
        assert list(error["scores"].values()) == pytest.approx(own.probabilities[0], abs=1e-4)
        assert error["label"] != error["gold"]


def test_a_fold_whose_gate_collapsed_is_named(trained):
    inspection = Inspection(trained, RunRecord.load(trained))
    assert inspection.gate_use()["collapsed"] == {}
    with torch.no_grad():
        inspection.networks[1].head.gate.bias[3] = 30
    assert inspection.gate_use()["collapsed"] == {1: "cnn"}


def test_a_compact_model_has_no_baseline(single_model, tmp_path):
    html = report(single_model, tmp_path / "small.html").read_text(encoding="utf-8")
    assert "Held out" in html and "distilled" in html
    assert "TF-IDF" not in html and "Validation" not in html


def test_a_model_with_targets(trained_with_targets, tmp_path):
    html = report(trained_with_targets, tmp_path / "targets.html").read_text(encoding="utf-8")
    assert "by target" in html and "target: <bdi>" in html
    assert "text,target,label" in (tmp_path / "targets-suspect-labels.csv").read_text(encoding="utf-8")


def test_an_output_that_is_no_page_is_refused(trained, posts_file, capsys):
    assert main(["report", str(trained), "--output", str(posts_file)]) == 1
    assert "End it in .html" in capsys.readouterr().err


def test_an_annotated_sheet_and_a_users_page_are_kept(single_model, tmp_path):
    page, sheet = tmp_path / "r.html", tmp_path / "r-suspect-labels.csv"
    report(single_model, page)
    report(single_model, page)
    for file in (sheet, page):
        file.write_text("my notes")
        with pytest.raises(StanceMoEError, match=f"{file.name} exists"):
            report(single_model, page)
        assert file.read_text() == "my notes"
        assert main(["report", str(single_model), "--output", str(page), "--overwrite"]) == 0
        assert file.read_text(encoding="utf-8") != "my notes"


def test_a_copy_without_its_posts_gets_the_scores(trained, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another-computer"))
    html = report(trained, tmp_path / "copy.html").read_text(encoding="utf-8")
    assert f"macro-F1 was {100 * RunRecord.load(trained).metrics['test']['f1']:.1f}" in html
    assert "repeat the command" in html and "repeat the command" in caplog.text
    assert [file.name for file in tmp_path.iterdir()] == ["copy.html"]
    with pytest.raises(StanceMoEError, match="repeat the command"):
        suspect_labels(RunRecord.load(trained))


def test_a_report_on_format_1_says_that_its_epochs_were_chosen_on_the_scored_rows(tmp_path):
    html = report(ROOT / "tests/fixtures/format-1", tmp_path / "old.html").read_text(encoding="utf-8")
    assert "also chose that model's best epoch" in html and "<blockquote" in html


def test_a_compact_model_of_format_1_has_a_report_and_held_out_scores(tmp_path):
    folder = ROOT / "tests/fixtures/format-1-compact"
    assert "distilled" in report(folder, tmp_path / "old.html").read_text(encoding="utf-8")
    assert (HeldOut.load(folder).probabilities == RunRecord.load(folder).out_of_fold.probabilities).all()


def test_the_sheet_keeps_the_users_columns_and_its_corrections_are_trained_on(tiny_recipe, tmp_path, caplog):
    rows = [{"id": f"id{n}", "body": x["text"], "code": x["label"], "label": "mine"} for n, x in enumerate(ROWS[:60])]
    posts, sheet = write_csv(tmp_path / "posts.csv", rows), tmp_path / "r-suspect-labels.csv"
    options = {"recipe": tiny_recipe, "folds": 2, "epochs": 1, "columns": Columns(text="body", label="code")}
    before = train(posts, tmp_path / "first", **options).data.posts.labels
    report(tmp_path / "first", tmp_path / "r.html")
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        suspects = list(csv.DictReader(file))
    assert list(suspects[0])[-2:] == ["id", "label_2"]
    assert all(rows[int(x["id"][2:])]["body"] == x["text"] for x in suspects)

    for suspect in suspects[:3]:
        before[int(suspect["id"][2:])] = suspect["label"] = suspect["suggested_label"]
    write_csv(sheet, suspects[::-1])
    assert train([posts, sheet], tmp_path / "second", **options).data.posts.labels == before
    assert "changes the label of 3 row(s)" in caplog.text
