"""The paper's Tables 1, 2 and 4, and a table of times, from a study's results."""

from typing import Any

from ..runtime.terminal import align
from ..stats.metrics import spread
from ..stats.significance import LEVEL
from .markup import Column, ResultTable, shown
from .methods import REFERENCE

SHORT = {"accuracy": "Acc", "precision": "Pre", "recall": "Rec", "f1": "F1", "f_avg": "F_avg"}

Rows = list[dict[str, Any]]


def paper_tables(results: dict[str, Any]) -> list[ResultTable]:
    """Tables 2 and 4 come only with ablations."""
    methods = results["methods"]
    baselines = [row for row in methods.values() if not row["ablation"]]
    ablations = [row for name, row in methods.items() if row["ablation"] or name == REFERENCE]
    caption = "Methods on the test rows, as single folds (mean ± std) and as their weighted logit ensemble."
    tables = [ResultTable("table1", caption, _overall(baselines), _notes(results, baselines, ablation=False))]
    if any(row["ablation"] for row in ablations):
        said = _notes(results, ablations, ablation=True)
        tables += [
            ResultTable("table2", "Ablations by class, as weighted logit ensembles.", _by_class(ablations), said),
            ResultTable("table4", caption.replace("Methods", "Ablations"), _overall(ablations), said),
        ]
    return [*(table for table in tables if table.columns), _times(list(methods.values()))]


def summary(results: dict[str, Any]) -> str:
    """Every method's F1 and verdict, for a terminal."""
    rows = list(results["methods"].values())
    columns = [_titles(rows), Column("", "F1", [row["ensemble"]["f1"] for row in rows])]
    columns += _tests(rows, "", {"difference": "against StanceMoE", "p_holm": "p", "verdict": "verdict"})
    cells = [[column.title, *(" ".join(shown(cell)) for cell in column.cells)] for column in columns]
    return "\n\n".join([align(list(zip(*cells, strict=True))), *_notes(results, rows)])


def _notes(results: dict[str, Any], rows: Rows, ablation: bool | None = None) -> list[str]:
    """What a reader needs to judge `rows`: the budget, the faults, and which differences are noise."""
    resampled = f" over the rows and their {results['test_groups']:,} groups" if results["test_groups"] else ""
    budget = (
        f"Scores are percentages on {results['test_rows']:,} test rows, with 95% bootstrap intervals{resampled}, after "
        f"training on {results['training_rows']:,} rows in {results['folds']} folds."
    )
    if epochs := [row["epochs"] for row in rows if row["family"] == "transformer"]:
        budget += " " + _recipe_note(results, max(epochs))
    faults = [fault["note"] for fault in results["faults"] if ablation in (None, fault["ablation"])]
    if REFERENCE not in results["methods"]:
        return [budget, "StanceMoE has no score here, so no difference is tested.", *faults]
    if not any("against_stancemoe" in row for row in rows):
        return [budget, *faults]
    noise = [row["title"] for row in rows if row.get("against_stancemoe", {}).get("verdict") == "within noise"]
    test = (
        f"p is from a paired permutation test of macro-F1 against StanceMoE, with Holm's correction (comparisons "
        f"{len(results['methods']) - 1}). A difference counts if p is below {LEVEL} and the seeds do not overlap. "
        + (f"Within noise of StanceMoE are {'; '.join(noise)}." if noise else "No difference here is within noise.")
    )
    if any(len(row["seeds"]) == 1 for row in rows):
        test += " A row with one seed does not show how much its training varies."
    return [budget, test, *faults]


def _recipe_note(results: dict[str, Any], epochs: int) -> str:
    recipe = results["recipe"]
    training = "every layer frozen, and the classifiers fitted by logistic regression"
    if epochs:
        training = f"epochs {epochs}, frozen share {recipe['frozen_share']:g}, "
        training += f"trained layers at least {recipe['min_trained_layers']}"
    changes = f" Its changed settings are {', '.join(results['recipe_changes'])}." if results["recipe_changes"] else ""
    return (
        f"Every transformer row uses {recipe['encoder']} with the {recipe['name']} recipe "
        f"(length {recipe['max_length']}, {training}).{changes}"
    )


def _overall(rows: Rows) -> list[Column]:
    if not rows:
        return []
    columns = [_titles(rows), *_scores("K-fold", [row["folds"] for row in rows])]
    columns += _scores("Ensemble", [row["ensemble"] for row in rows])
    if any(len(row["seeds"]) > 1 for row in rows):
        by_seed = [row["f1_by_seed"] for row in rows]
        means = [{"value": sum(f1) / len(f1), "std": spread(f1)} if len(f1) > 1 else None for f1 in by_seed]
        columns += [Column("Seeds", "count", [len(f1) for f1 in by_seed]), Column("Seeds", "F1", means)]
    return columns + _tests(rows, "Against StanceMoE", {"difference": "F1", "p_holm": "p", "verdict": "verdict"})


def _by_class(rows: Rows) -> list[Column]:
    columns = [_titles(rows), Column("", "Acc", [row["ensemble"]["accuracy"] for row in rows])]
    for label in rows[0]["per_class"]:
        columns += _scores(label, [row["per_class"][label] for row in rows])
    return columns + _tests(rows, "", {"verdict": "Macro-F1 against StanceMoE"})


def _times(rows: Rows) -> ResultTable:
    columns = [
        _titles(rows),
        Column("", "Training (s)", [row["train_seconds"] for row in rows]),
        Column("", "Prediction (s)", [row["predict_seconds"] for row in rows]),
    ]
    note = "Frozen layers and n-gram counts are made once, and charged to each method that uses them. Loading is not."
    return ResultTable("times", "Seconds to train all folds of one seed, and to score the test rows.", columns, [note])


def _titles(rows: Rows) -> Column:
    return Column("", "Method", [row["title"] for row in rows])


def _scores(group: str, rows: Rows) -> list[Column]:
    return [Column(group, SHORT[name], [row[name] for row in rows]) for name in rows[0]]


def _tests(rows: Rows, group: str, names: dict[str, str]) -> list[Column]:
    tests = [row.get("against_stancemoe", {}) for row in rows]
    return [Column(group, name, [test.get(key) for test in tests]) for key, name in names.items() if any(tests)]
