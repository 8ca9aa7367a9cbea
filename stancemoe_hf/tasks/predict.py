"""Label a table of any length: check it, label it window by window, then write it out."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data import USUAL_COLUMNS, Columns, Source, check_output, local_path, write_table
from ..data.writing import SUFFIXES, distinct
from ..model.errors import StanceMoEError
from ..runtime.machine import rank_and_size
from ..runtime.progress import progress_bar
from ..scoring.output import Answers, write_submission
from ..scoring.request import Request, Survey, target_in_force
from ..scoring.resuming import SavedWindows, windows_towards
from ..scoring.sharding import label_windows

if TYPE_CHECKING:
    from pandas import DataFrame

logger = logging.getLogger(__name__)


def predict(
    model: str | Path,
    source: Source | Sequence[str],
    output: str | os.PathLike[str] | None = None,
    *,
    columns: Columns = USUAL_COLUMNS,
    target: str | None = None,
    min_precision: float | None = None,
    precision: str = "auto",
    submission: str | os.PathLike[str] | None = None,
) -> "DataFrame | None":
    """Label every row of `source`: a file, a Hub data set, a Dataset, a DataFrame or a list of posts.

    The rows come back in order with predicted_label, score, score_<label>, fold_agreement and skip_reason: in the
    file `output`, or as a DataFrame if no file is named. `submission` names a zip to write for the shared task.
    A run towards a file goes on where a killed one stopped, and is shared between the processes of a launch.

    `target` is one target for all rows. `min_precision` adds `unsure`, which is false for the rows whose score was
    right at least that often out of fold. `precision` is the model's number format.
    """
    table = _as_table(source)
    input_file = local_path(table)
    table_file = _destination(output, input_file, SUFFIXES)
    zip_file = _destination(submission, input_file, [".zip"])
    if min_precision is not None and not 0 < min_precision <= 1:
        raise StanceMoEError(f"--min-precision is {min_precision}. Give a share above 0 and up to 1, such as 0.9.")

    # Only now, so that a mistyped path is refused without the wait for transformers.
    from ..scoring.predictor import Predictor

    predictor = Predictor(model, precision=precision)
    if columns.target and not predictor.needs_target:
        raise StanceMoEError("This model was not trained with a target for each post. Leave out --target-column.")
    answers = Answers(predictor.labels, None if min_precision is None else _threshold(model, min_precision))
    request = Request(predictor, table, columns, target_in_force(predictor, target))
    survey = request.survey()
    header = answers.header(survey.columns)
    if survey.skipped:
        logger.warning(f"{survey.skipped:,} of {survey.rows:,} rows get no label; skip_reason says why.")
    destination = table_file or zip_file
    if destination is None:
        return _as_frame(request, survey, answers, header)
    if table_file:
        check_output(table_file, rows=survey.rows, longest_cell=survey.longest_cell)

    if rank_and_size()[0] > 0:
        label_windows(request, survey, None)
        return None
    with windows_towards(destination, predictor.fingerprint) as saved:
        label_windows(request, survey, saved)
        if table_file:
            kinds = [*map(survey.types.get, survey.columns), *answers.types.values()]
            types = {name: kind for name, kind in zip(distinct(header), kinds, strict=True) if kind is not None}
            write_table(table_file, header, _answered(request, survey, answers, saved), types)
        if zip_file:
            write_submission(zip_file, survey.columns, _answered(request, survey, answers, saved))
    logger.info(f"Wrote {survey.rows:,} rows to {' and '.join(str(file) for file in (table_file, zip_file) if file)}.")
    return None


def _as_table(source: Any) -> Source:
    if isinstance(source, list | tuple) or getattr(source, "ndim", None) == 1:
        from pandas import DataFrame

        if any(isinstance(post, dict | list | tuple | os.PathLike) for post in source):
            raise StanceMoEError(
                "A list must hold the posts themselves. Pass anything else as a DataFrame or one path."
            )
        return DataFrame({"text": source}, dtype=object)
    return source


def _destination(name: str | os.PathLike[str] | None, input_file: Path | None, suffixes: Sequence[str]) -> Path | None:
    if name is None:
        return None
    path = Path(name).expanduser()
    if input_file and path.exists() and path.samefile(input_file):
        raise StanceMoEError(f"{path} is the input, and would be overwritten. Name another --output.")
    check_output(path, suffixes=suffixes)
    return path


def _threshold(model: str | Path, min_precision: float) -> float:
    from ..stats.metrics import threshold_for_precision
    from ..store.run_record import RunRecord

    record = RunRecord.load(model).out_of_fold
    confidence = record.probabilities.max(axis=1)
    threshold = threshold_for_precision(confidence, record.predicted == record.gold, min_precision)
    if sure := (confidence >= threshold).mean():
        logger.info(f"Scores below {threshold:.3f} are unsure. Out of fold, {sure:.0%} of posts reached that score.")
    else:
        logger.warning(f"Out of fold, no score was right {min_precision:.0%} of the time, so every row is unsure.")
    return threshold


def _answered(request: Request, survey: Survey, answers: Answers, saved: SavedWindows) -> Iterator[list[Any]]:
    with progress_bar("Writing", total=survey.rows) as bar:
        for window in request.windows():
            yield from answers.rows(window, saved.load(window.digest))
            bar.update(len(window.rows))


def _as_frame(request: Request, survey: Survey, answers: Answers, header: list[str]) -> "DataFrame":
    import pandas as pd

    rows: list[list[Any]] = []
    with progress_bar("Labelling", total=survey.rows) as bar:
        for window in request.windows():
            rows += answers.rows(window, request.result(window))
            bar.update(len(window.rows))
    # As objects, since pandas would turn a column of long ids into floats for one gap.
    frame, width = pd.DataFrame(rows, columns=header, dtype=object), len(survey.columns)
    kinds = ["boolean" if kind == "bool" else "str" if kind == "string" else kind for kind in answers.types.values()]
    own, added = frame.iloc[:, :width], frame.iloc[:, width:].astype(dict(zip(header[width:], kinds, strict=True)))
    if isinstance(request.source, pd.DataFrame):  # It keeps its index and its types.
        names = [old if str(old) == new else new for old, new in zip(request.source.columns, header, strict=False)]
        own = request.source.set_axis(names, axis=1)
    return pd.concat([own, added.set_axis(own.index)], axis=1)
