"""One self-contained HTML page on a trained model, and a spreadsheet of suspect labels beside it."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ...data import check_output, write_table
from ...model.tokenization_stancemoe import StanceMoETokenizer
from ...runtime.files import write_text
from ...runtime.overwriting import check_replaceable, remember
from ...runtime.terminal import largest_targets
from ...stats.coders import describe_agreement
from ...store.compact_record import CompactRecord, load_record
from ...store.locating import read_config
from ...store.rows import NO_POSTS, AbsentPosts
from ...store.run_record import TF_IDF, RunRecord
from .charts import epoch_curves, learning_curve, reliability_plot
from .review import sheet_columns, suspect_labels
from .verdict import verdict

logger = logging.getLogger(__name__)

SUSPECTS_SHOWN = 15
SHOWN_CHARACTERS = 1200


def report(model: str | Path, output: str | Path, *, overwrite: bool = False) -> Path:
    """Write the page `output`, and NAME-suspect-labels.csv beside it. Both hold posts. Returns the page's path.

    Where the model's posts are not stored, the page has the scores alone and there is no sheet.
    `overwrite` replaces either file even if it was edited, or was never a report.
    """
    model, page = Path(model).expanduser(), Path(output).expanduser()
    record, sheet = load_record(model), page.with_name(f"{page.stem}-suspect-labels.csv")
    has_posts = not isinstance(record.data.posts, AbsentPosts)
    check_output(page, suffixes=(".html", ".htm"))
    check_replaceable(page, overwrite)
    if has_posts:
        check_output(sheet)
        check_replaceable(sheet, overwrite)
        if isinstance(record, RunRecord) and (TF_IDF not in record.baselines or record.test):
            record.baselines[TF_IDF] = _tf_idf(record)

    parts = _of_scores(model, record) | {"sheet": sheet.name, "no_posts": None if has_posts else NO_POSTS}
    if has_posts:
        from .inspection import Inspection

        inspection, suspects = Inspection(model, record), suspect_labels(record)
        parts |= {
            "gate": inspection.gate_use() if parts["epochs"] else None,  # with no epoch, the gate is as it started
            "errors": inspection.confident_errors(),
            "error_rates": inspection.error_rates(),
            "suspects": suspects[:SUSPECTS_SHOWN],
            "suspect_count": len(suspects),
        }
    html = _templates().get_template("report.html").render(parts)
    if has_posts:
        check_replaceable(sheet, overwrite)  # it may have been saved while the model ran
        write_table(sheet, sheet_columns(record.data.posts), (list(suspect.values()) for suspect in suspects))
        remember(sheet)
        logger.info(
            f"The {len(suspects):,} suspect labels are in {sheet}. It and the page hold posts: share with care."
        )
    else:
        logger.warning(f"The report has scores, but no errors or suspect labels. {NO_POSTS}")
    write_text(page, html)
    remember(page)
    return page


def _of_scores(model: Path, record: RunRecord | CompactRecord) -> dict[str, Any]:
    """The parts of the page that need neither the posts nor the weights."""
    ensemble = record if isinstance(record, RunRecord) else None
    results = record.results if isinstance(record, RunRecord) else [record.result]
    names = {"out_of_fold": "Out of fold", "held_out": "Held out", "test": "Test"}
    splits = {key: name for key, name in names.items() if key in record.metrics}
    tokenizer, config = StanceMoETokenizer.from_pretrained(model), read_config(str(model))
    return {
        "name": model.resolve().name,
        "record": record,
        "config": config,
        "hypotheses": tokenizer.question.sentences("[target]" if record.data.posts.targets else None),
        "compact": ensemble is None,
        "epochs": max(len(result.history) for result in results),
        "splits": splits,
        "verdict": ensemble and verdict(ensemble),
        "baselines": ensemble.baselines if ensemble else {},
        "learning_curve": ensemble and len(ensemble.learning_curve) > 1 and learning_curve(ensemble.learning_curve),
        "curves": epoch_curves(results),
        "reliability": reliability_plot({name: getattr(record, key) for key, name in splits.items()}),
    }


def _tf_idf(record: RunRecord) -> dict[str, Any]:
    """Logistic regression on the same folds."""
    from ...study.classical import fit_classical

    baseline = RunRecord(record.data, [fit_classical("lr", record.data, fold) for fold in range(len(record.results))])
    scores = baseline.metrics
    return scores["out_of_fold"] | {"predicted": baseline.out_of_fold.predicted.tolist(), "test": scores.get("test")}


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters |= {"percent": lambda share: f"{100 * share:.1f}", "excerpt": _excerpt, "marked": _marked}
    templates.globals |= {"largest_targets": largest_targets, "describe_agreement": describe_agreement}
    return templates


def _excerpt(text: str) -> str:
    half = SHOWN_CHARACTERS // 2
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:half]} […] {text[-half:]}"


def _marked(text: str, words: list[dict[str, Any]]) -> Iterator[tuple[str, bool]]:
    """The text in pieces, each with whether it is one of `words`. The template escapes every piece."""
    from ..explain import WORD

    wanted, done = {entry["word"].casefold() for entry in words}, 0
    for match in WORD.finditer(text):
        if match[0].casefold() in wanted:
            yield text[done : match.start()], False
            yield match[0], True
            done = match.end()
    yield text[done:], False
