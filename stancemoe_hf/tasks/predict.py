"""Label a table of any length: check it, label it window by window, then write it out."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data import USUAL_COLUMNS, Columns, Source, check_output, local_path, write_table
from ..data.writing import SUFFIXES, distinct
from ..model.errors import StanceMoEError
from ..runtime.overwriting import check_replaceable, remember
from ..runtime.processes import rank_and_size
from ..runtime.progress import progress_bar
from ..scoring.cascade import held_out_scores
from ..scoring.corpus import Corpus, CorpusSummary, Window, target_in_force
from ..scoring.output import AddedColumns, Tally, write_submission
from ..scoring.predictor import scorer_for
from ..scoring.resuming import windows_towards
from ..scoring.scorer import Predictions, Scorer
from ..scoring.sharding import announce_run, label_windows
from ..stats.metrics import threshold_for_precision

if TYPE_CHECKING:
    from pandas import DataFrame

logger = logging.getLogger(__name__)


def predict(
    model: str | Path | Scorer,
    source: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    columns: Columns = USUAL_COLUMNS,
    target: str | None = None,
    ask: str | Path | None = None,
    min_precision: float | None = None,
    precision: str = "auto",
    submission: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> "DataFrame | None":
    """Label every row of `source`: a file, a Hub data set, a Dataset, a DataFrame, or a list or column of posts.

    The rows come back in order with predicted_label, score and the other columns of docs/predicting.md: in the
    file `output`, or as a DataFrame if no file is named. A run towards a file goes on where a killed one stopped, and
    is shared between the processes of a launch.

    Args:
        target: one target for all rows.
        ask: a large model, which answers the posts that `model` is not sure of.
        min_precision: adds `unsure`, which is false for scores that are right at least that often on held-out rows.
        precision: the model's number format.
        submission: a zip to write for the shared task.
        overwrite: replace files that the user wrote or edited, too.
    """
    input_file = local_path(source)
    table_file = _destination(output, input_file, SUFFIXES, overwrite)
    zip_file = _destination(submission, input_file, [".zip"], overwrite)
    if min_precision is not None and not 0 < min_precision < 1:
        raise StanceMoEError(f"--min-precision is {min_precision}. Give a share above 0 and below 1, such as 0.9.")

    scorer = scorer_for(model, precision, ask)
    if columns.target and not scorer.needs_target:
        raise StanceMoEError("This model was not trained with a target for each post. Leave out --target-column.")
    threshold = None if min_precision is None else _threshold(scorer, min_precision)
    corpus = Corpus(scorer, source, columns, target_in_force(scorer, target))
    summary = corpus.check()
    added = AddedColumns(scorer, threshold, summary.rows)
    header = added.header(summary.columns)
    if summary.skipped:
        logger.warning(f"{summary.skipped:,} of {summary.rows:,} rows get no label; skip_reason says why.")
    files = [file for file in (table_file, zip_file) if file]
    if not files:
        announce_run(corpus, summary.rows - summary.skipped)
        rows = added.rows(_labelled(corpus, summary, "Labelling", corpus.predictions, Tally()))
        return _as_frame(list(rows), source, header, added)
    if table_file:
        check_output(table_file, rows=summary.rows, longest_cell=summary.longest_cell)

    if rank_and_size()[0] > 0:
        label_windows(corpus, summary, None)
        return None
    with windows_towards(files[0], scorer) as saved:
        label_windows(corpus, summary, saved)
        for file in files:
            check_replaceable(file, overwrite)  # hours may have passed
            tally = Tally() if file == files[0] else None
            rows = added.rows(_labelled(corpus, summary, "Writing", lambda window: saved.load(window.digest), tally))
            if file == zip_file:
                write_submission(file, summary.columns, rows)
            else:
                kinds = zip(
                    distinct(header), [*map(summary.types.get, summary.columns), *added.types.values()], strict=True
                )
                write_table(file, header, rows, {name: kind for name, kind in kinds if kind is not None})
            remember(file)
    logger.info(f"Wrote {summary.rows:,} rows to {' and '.join(map(str, files))}.")
    return None


def _destination(
    name: str | os.PathLike[str] | None, input_file: Path | None, suffixes: Sequence[str], overwrite: bool
) -> Path | None:
    if name is None:
        return None
    path = Path(name).expanduser()
    if input_file and path.exists() and path.samefile(input_file):
        raise StanceMoEError(f"{path} is the input, and would be overwritten. Name another --output.")
    check_output(path, suffixes=suffixes)
    check_replaceable(path, overwrite)
    return path


def _threshold(scorer: Scorer, min_precision: float) -> float:
    held_out = held_out_scores(scorer.name, scorer.identity)
    confidence = held_out.probabilities.max(axis=1)
    threshold = threshold_for_precision(confidence, held_out.predicted == held_out.gold, min_precision)
    if sure := (confidence >= threshold).mean():
        logger.info(
            f"Scores below {threshold:.3f} are unsure. {sure:.0%} of the held-out posts reached that score, and show "
            f"with 95% confidence that at least {100 * min_precision:g}% of such posts are right."
        )
    else:
        logger.warning(
            f"The {len(held_out):,} held-out posts cannot show that any score is right {100 * min_precision:g}% of the "
            "time, so every row is unsure. Lower --min-precision, or train on more labelled posts."
        )
    return threshold


def _labelled(
    corpus: Corpus, summary: CorpusSummary, step: str, find: Callable[[Window], Predictions], tally: Tally | None
) -> Iterator[tuple[Window, Predictions]]:
    with progress_bar(step, total=summary.rows) as bar:
        for window in corpus.windows():
            yield window, tally.add(find(window)) if tally else find(window)
            bar.update(len(window.rows))
    if tally:
        tally.report()


def _as_frame(rows: list[list[Any]], source: Source, header: list[str], added: AddedColumns) -> "DataFrame":
    import pandas as pd

    # As objects, since pandas would turn a column of long ids into floats for one gap.
    frame, width = pd.DataFrame(rows, columns=header, dtype=object), len(header) - len(added.types)
    kinds = [{"bool": "boolean", "string": "str"}.get(kind, kind) for kind in added.types.values()]
    own, ours = frame.iloc[:, :width], frame.iloc[:, width:]
    ours = ours.astype(dict(zip(header[width:], kinds, strict=True))).where(ours.notna())  # pandas 2 spells out "None"
    if isinstance(source, pd.DataFrame) and len(source) == len(own):  # It keeps its index and its types.
        names = [old if str(old) == new else new for old, new in zip(source.columns, header, strict=False)]
        nested = own.iloc[:, len(names) :].set_axis(source.index)
        own = pd.concat([source.set_axis(names, axis=1), nested], axis=1)
    elif isinstance(source, pd.Series):
        own = own.set_axis(source.index)
    return pd.concat([own, ours.set_axis(own.index)], axis=1)
