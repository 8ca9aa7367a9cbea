import csv
import json
import shutil
import subprocess

import numpy as np
import pytest
from markdown_it import MarkdownIt
from sklearn.metrics import f1_score

from stancemoe_hf import RunRecord, StanceMoEError, compare
from stancemoe_hf.cli import main
from stancemoe_hf.fitting import new_model
from stancemoe_hf.fitting.features import Features
from stancemoe_hf.store.run_record import FoldResult
from stancemoe_hf.study import fitters as fitting
from stancemoe_hf.study.markup import BEYOND_PDFLATEX, Column, ResultTable, latex_document
from tests.conftest import write_csv
from tests.encoders import ROWS

AWKWARD = {"Neutral": "محايد", "Pro-Bridge": r"=$\oops{$ 5% & #1", "Pro-Ferry": "[a](b)|<i>*c*_^~"}
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def count_calls(patch, owner, name):
    calls, real = [], getattr(owner, name)
    patch.setattr(owner, name, lambda *arguments: calls.append(arguments) or real(*arguments))
    return calls


def compile_latex(folder):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "tables.tex"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-2000:]


@pytest.fixture(scope="module")
def study(tiny_recipe, tmp_path_factory):
    """Every method and ablation, with labels that would break each format."""
    folder, rows = tmp_path_factory.mktemp("study"), [row | {"label": AWKWARD[row["label"]]} for row in ROWS]
    data, test = write_csv(folder / "posts.csv", rows[:90]), write_csv(folder / "test.csv", rows[180:])
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(fitting.NETWORK_SETTINGS, "epochs", 1)
        calls = count_calls(patch, new_model, "load_encoder"), count_calls(patch, Features, "_run_trunk")
        results = compare(data, folder / "out", test=test, ablations=True, recipe=tiny_recipe, folds=2, epochs=1)
    return folder / "out", results, calls


def test_all_methods_share_one_encoder_and_one_trunk_and_keep_no_weights(study):
    folder, results, (loads, trunks) = study
    assert (len(results["methods"]), len(loads), len(trunks)) == (19, 1, 2)
    assert {path.suffix for path in (folder / "run").rglob("[!.]*.*")} == {".json"}
    assert results == json.loads((folder / "results.json").read_text(encoding="utf-8"))
    assert [len(read_csv(folder / f"{name}.csv")) for name in ("table1", "table2", "table4", "times")] == [12, 8, 8, 19]
    assert {path.name for path in folder.glob("*.png")} == {"comparison.png", "confusion.png", "figure2.png"}


def test_the_tables_follow_from_the_predictions(study):
    folder, results, _ = study
    table = {row["Method"]: row for name in ("table1", "table4") for row in read_csv(folder / f"{name}.csv")}
    for name, method in results["methods"].items():
        rows, cells = read_csv(folder / "predictions" / f"{name}.csv"), table[method["title"]]
        f1 = f1_score([row["label"] for row in rows], [row["predicted_label"] for row in rows], average="macro")
        assert float(cells["Ensemble F1"]) == pytest.approx(100 * f1, abs=0.006)
        assert float(cells["Ensemble F1 low"]) < 100 * f1 < float(cells["Ensemble F1 high"])
        assert bool(cells["Against StanceMoE verdict"]) == (name != "stancemoe")
    assert rows[0]["row"] == "test.csv row 2"


def test_the_results_hold_no_post_and_no_path(study, encoder):
    files = [path for path in [*study[0].glob("*.*"), *study[0].glob("predictions/*")] if path.suffix != ".png"]
    text = "".join(path.read_text(encoding="utf-8") for path in files)
    assert not any(secret in text for secret in [str(encoder.parent), *(row["text"][:30] for row in ROWS)])


def test_labels_stay_text(study):
    page = MarkdownIt().enable("table").render((study[0] / "table2.md").read_text(encoding="utf-8"))
    assert "[a](b)|&lt;i&gt;*c*_^~ F1</th>" in page
    assert r"=$\oops{$ 5% &amp; #1 F1</th>" in page
    assert f"'{AWKWARD['Pro-Bridge']} F1" in read_csv(study[0] / "table2.csv")[0]
    assert not any(row["label"].startswith("=") for row in read_csv(study[0] / "predictions" / "lr.csv"))
    assert "% Label 3 is محايد" in (study[0] / "table2.tex").read_text(encoding="utf-8")


@needs_latex
def test_the_latex_compiles(study, tmp_path):
    compile_latex(shutil.copytree(study[0], tmp_path / "copy"))


@needs_latex
def test_latex_compiles_with_any_character(tmp_path):
    text = "".join(map(chr, range(0x2100)))
    table = ResultTable("all", "", [Column(text, BEYOND_PDFLATEX.sub("", text), ["[x"])], [text])
    (tmp_path / "all.tex").write_text(table.latex(), encoding="utf-8")
    (tmp_path / "tables.tex").write_text(latex_document([table]))
    compile_latex(tmp_path)


def test_the_stancemoe_row_is_what_train_gives(trained, posts_file, test_file, tiny_recipe, tmp_path):
    results = compare(posts_file, tmp_path, test=test_file, methods=["stancemoe"], recipe=tiny_recipe)
    record = RunRecord.load(trained)
    fold = FoldResult.load(tmp_path / "run/stancemoe/seed-42/fold-1.json")
    np.testing.assert_allclose(fold.test_logits, record.results[1].test_logits, atol=1e-5)
    assert results["methods"]["stancemoe"]["ensemble"]["f1"]["value"] == pytest.approx(record.metrics["test"]["f1"])


def test_the_command_continues_a_folder_and_needs_no_encoder(posts_file, test_file, tmp_path, monkeypatch, capsys):
    command = ["compare", str(posts_file), "--test", str(test_file), "--output", str(tmp_path), "--folds", "2"]
    command += ["--encoder", "nobody/nothing"]
    assert main([*command, "--methods", "mnb,rf"]) == 0
    (tmp_path / "run/rf/seed-42/fold-1.json").unlink()
    fits = count_calls(monkeypatch, fitting, "fit_classical")
    assert main([*command, "--methods", "rf", "--seeds", "2"]) == 0
    assert [(name, fold, seed) for name, _, fold, seed in fits] == [("rf", 1, 42), ("rf", 0, 43), ("rf", 1, 43)]
    table = read_csv(tmp_path / "table1.csv")
    assert [(row["Method"], row["Seeds count"]) for row in table] == [("MNB", "1"), ("RF", "2")]
    assert "no difference is tested" in capsys.readouterr().out
    assert main([*command, "--methods", "rf", "--seed", "1"]) == 1
    assert "holds a run with seed 42" in capsys.readouterr().err


def test_a_method_that_diverges_is_named_and_the_study_goes_on(
    posts_file, test_file, tiny_recipe, tmp_path, monkeypatch
):
    monkeypatch.setitem(fitting.NETWORK_SETTINGS, "epochs", 1)
    monkeypatch.setattr("stancemoe_hf.study.words._reduced", lambda vectors, seen: vectors * np.nan)
    results = compare(posts_file, tmp_path, test=test_file, methods="mnb,gcae", recipe=tiny_recipe, folds=2)
    assert list(results["methods"]) == ["mnb"]
    assert r"GCAE, seed 42\: every fold diverged" in (tmp_path / "table1.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(("options", "message"), [({"seeds": 0}, "from 1 to"), ({"test": None}, "Give them as test")])
def test_mistakes_leave_no_folder(options, message, posts_file, test_file, tmp_path):
    with pytest.raises(StanceMoEError, match=message):
        compare(posts_file, tmp_path / "out", **{"test": test_file} | options)
    assert not (tmp_path / "out").exists()


def test_a_changed_recipe_is_not_given_out_as_the_papers(encoder, posts_file, test_file, tmp_path):
    options = {"recipe": "paper", "encoder": encoder, "folds": 2, "epochs": 1, "max_length": 32}
    results = compare(posts_file, tmp_path, test=test_file, methods="encoder", **options)
    assert results["recipe_changes"] == ["encoder", "folds", "epochs", "max_length"]
    notes = (tmp_path / "table1.tex").read_text(encoding="utf-8")
    assert "the modified paper recipe" in notes and "changed settings are encoder, folds, epochs" in notes


def test_a_failed_fold_counts_in_the_means_and_the_folder_holds_no_post(posts_file, test_file, tmp_path, monkeypatch):
    fit, fitted = fitting.fit_classical, []

    def spoil_fold_1(name, data, fold, seed):
        fitted.append(result := fit(name, data, fold, seed))
        if fold == 1:
            result.validation_logits[:] = result.test_logits[:] = [1, 0, 0]
        return result

    monkeypatch.setattr(fitting, "fit_classical", spoil_fold_1)
    results = compare(posts_file, tmp_path, test=test_file, methods="lr", folds=3)
    gold = [results["labels"].index(row["label"]) for row in ROWS[180:]]
    f1 = [f1_score(gold, result.test_logits.argmax(1), average="macro") for result in fitted]
    assert results["methods"]["lr"]["folds"]["f1"] == pytest.approx({"value": np.mean(f1), "std": np.std(f1, ddof=1)})
    assert "fold 1 predicts a single class" in results["faults"][0]["note"]
    content = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert not any(row["text"].encode() in content for row in ROWS)


def test_with_few_labels_every_head_is_fitted_on_the_zero_shot_start(
    few_shot_model, entailment_encoder, posts_file, test_file, tmp_path
):
    options = {"encoder": entailment_encoder, "max_length": 48, "neutral_threshold": 0}
    results = compare(posts_file, tmp_path, test=test_file, methods="encoder,stacked,stancemoe", **options)
    f1 = RunRecord.load(few_shot_model).metrics["test"]["f1"]
    assert results["methods"]["stancemoe"]["ensemble"]["f1"]["value"] == pytest.approx(f1)
    assert "fitted by logistic regression" in (tmp_path / "table1.md").read_text(encoding="utf-8")


def test_an_edited_table_is_not_replaced(posts_file, test_file, tmp_path):
    options = {"test": test_file, "methods": ["mnb"], "folds": 2}
    compare(posts_file, tmp_path, **options)
    (tmp_path / "table1.tex").write_text("Mine.")
    with pytest.raises(StanceMoEError, match="--overwrite"):
        compare(posts_file, tmp_path, **options)
    assert (tmp_path / "table1.tex").read_text() == "Mine."
    compare(posts_file, tmp_path, overwrite=True, **options)
    assert "tabular" in (tmp_path / "table1.tex").read_text()
