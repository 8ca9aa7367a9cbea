import numpy as np
import pytest

from stancemoe_hf import RunRecord, StanceMoEForSequenceClassification
from stancemoe_hf.data.labelled import LabelledData
from stancemoe_hf.runtime.files import write_json
from stancemoe_hf.store.rows import save_rows


@pytest.fixture(scope="session")
def single_model(trained, tmp_path_factory):
    """Laid out as a compact model is: one network, and a record whose only fold is its held-out rows."""
    folder = tmp_path_factory.mktemp("single") / "small"
    StanceMoEForSequenceClassification.from_pretrained(trained / "fold-0").save_pretrained(folder)
    whole = RunRecord.load(trained)
    held_out, result = whole.data.posts.take(whole.data.split(0)[1]), whole.results[0]
    result.history = [{"epoch": step["epoch"], "loss": step["loss"]} for step in result.history]
    data = LabelledData(whole.data.labels, held_out, np.zeros(len(held_out), dtype=int))
    save_rows(data, folder / "run")
    result.save(folder / "run" / "fold-0.json")
    write_json(folder / "run" / "settings.json", whole.settings | {"command": "compact"})
    RunRecord(data, [result]).save_scores(folder / "run")
    return folder
