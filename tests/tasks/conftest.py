from dataclasses import replace

import pytest

from stancemoe_hf import RunRecord, StanceMoEForSequenceClassification
from stancemoe_hf.runtime.files import write_json
from stancemoe_hf.store.compact_record import CompactRecord
from stancemoe_hf.store.rows import save_rows


@pytest.fixture(scope="session")
def single_model(trained, tmp_path_factory):
    """Laid out as a compact model is: one network, with a record of the rows that it was not trained on."""
    folder = tmp_path_factory.mktemp("single") / "small"
    StanceMoEForSequenceClassification.from_pretrained(trained / "fold-0").save_pretrained(folder)
    whole = RunRecord.load(trained)
    data, result = replace(whole.data, test=None), replace(whole.results[0], test_logits=None)
    result.history = [{"epoch": step["epoch"], "loss": step["loss"]} for step in result.history]
    save_rows(data, folder / "run")
    write_json(folder / "run" / "settings.json", whole.settings | {"command": "compact"})
    CompactRecord(data, data.split(0)[1], result, whole.out_of_fold.logits).save_scores(folder / "run")
    return folder
