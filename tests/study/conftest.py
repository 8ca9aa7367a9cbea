import gc

import numpy as np
import pytest

from stancemoe_hf.data import Columns, Posts
from stancemoe_hf.data.labelled import LabelledData


@pytest.fixture(scope="module", autouse=True)
def _quick_collections():
    """The fold loop collects garbage after each fold, and walking the libraries' objects outlasts a tiny fold."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def data_of():
    """Rows of (text, label) or (text, label, target) as two folds, with the last quarter for testing."""

    def build(rows):
        texts, labels, *targets = map(list, zip(*rows, strict=True))
        origins = [f"row {row}" for row in range(len(rows))]
        posts = Posts(texts, labels, targets[0] if targets else None, None, origins, [], Columns())
        cut = len(rows) * 3 // 4
        folds = np.arange(cut) * 2 // cut
        return LabelledData(sorted(set(labels)), posts.take(range(cut)), folds, posts.take(range(cut, len(rows))))

    return build
