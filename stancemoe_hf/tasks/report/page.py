"""One self-contained HTML page on a trained model, and a spreadsheet of suspect labels beside it."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ...data import check_output, write_table
from ...fitting.folds import fault_notes
from ...runtime.files import write_text
from ...store.run_record import RunRecord
from ...study.classical import fit_classical
from ..explain import WORD
from .charts import learning_curves, reliability_plot
from .inspection import Inspection
from .review import suspect_labels

logger = logging.getLogger(__name__)

SUSPECTS_SHOWN = 15
SHOWN_CHARACTERS = 1200
SHEET_COLUMNS = ["origin", "text", "target", "label", "label_score", "suggested_label", "suggested_score"]


def report(model: str | Path, output: str | Path) -> Path:
    """Write the page `output`, and NAME-suspect-labels.csv beside it. Both hold posts. Returns the page's path."""
    page = Path(output).expanduser()
    record = RunRecord.load(model)
    check_output(page, suffixes=(".html", ".htm"))
    check_output(sheet := page.with_name(f"{page.stem}-suspect-labels.csv"))

    compact = record.settings["command"] == "compact"
    names = {"out_of_fold": "Held out" if compact else "Out of fold", "test": "Test"}
    splits = {key: name for key, name in names.items() if key in record.metrics}
    inspection, suspects = Inspection(model, record), suspect_labels(record)
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters |= {"percent": lambda share: f"{100 * share:.1f}", "excerpt": _excerpt, "marked": _marked}
    html = templates.get_template("report.html").render(
        name=Path(model).resolve().name,
        record=record,
        config=inspection.predictor.model.config,
        max_length=inspection.predictor.tokenizer.model_max_length,
        second_segment=inspection.predictor.tokenizer.prompt("[target]" if inspection.predictor.needs_target else None),
        compact=compact,
        splits=splits,
        notes=fault_notes(record),
        baseline=_baseline(record),
        curves=learning_curves(record.results),
        reliability=reliability_plot({name: getattr(record, key) for key, name in splits.items()}),
        gate=inspection.gate_use(),
        errors=inspection.confident_errors(),
        error_rates=inspection.error_rates(),
        suspects=suspects[:SUSPECTS_SHOWN],
        suspect_count=len(suspects),
        sheet=sheet.name,
    )
    columns = [name for name in SHEET_COLUMNS if name != "target" or record.data.posts.targets]
    write_table(sheet, columns, ([suspect[name] for name in columns] for suspect in suspects))
    write_text(page, html)
    logger.info(f"The {len(suspects):,} suspect labels are in {sheet}. It and the page hold posts: share with care.")
    return page


def _baseline(record: RunRecord) -> dict[str, Any] | None:
    """Logistic regression on TF-IDF, on the same folds. A record with one fold has no rows to train it on."""
    data = record.data
    if data.fold_count < 2:
        return None
    baseline = RunRecord(data, [fit_classical("lr", data, fold) for fold in range(data.fold_count)])
    baseline.kept = record.kept  # so that both are judged on the same posts
    return baseline.metrics


def _excerpt(text: str) -> str:
    half = SHOWN_CHARACTERS // 2
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:half]} […] {text[-half:]}"


def _marked(text: str, words: list[dict[str, Any]]) -> Iterator[tuple[str, bool]]:
    """The text in pieces, each with whether it is one of `words`. The template escapes every piece."""
    wanted, done = {entry["word"].casefold() for entry in words}, 0
    for match in WORD.finditer(text):
        if match[0].casefold() in wanted:
            yield text[done : match.start()], False
            yield match[0], True
            done = match.end()
    yield text[done:], False
