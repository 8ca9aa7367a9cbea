"""What a run's labels have bought: the zero-shot start, and the F1 that fewer of them give."""

import numpy as np
from numpy.typing import NDArray

from ..stats.metrics import macro_f1
from .folds import FoldFitter

FEWEST, MOST = 8, 2048  # labels
SMALL_DRAWS = 3  # few labels vary much by which they are


def zero_shot_labels(fitter: FoldFitter) -> NDArray:
    """The class that the untrained model gives each training row."""
    assert fitter.probe.zero_shot is not None
    return fitter.probe.zero_shot(fitter.probe_inputs).argmax(1)


def learning_curve(fitter: FoldFitter) -> list[dict[str, float]]:
    """The linear probe's out-of-fold macro-F1 as the labels of a fold double. Fine-tuning each would take hours."""
    data, inputs, random = fitter.data, fitter.probe_inputs, np.random.default_rng(0)
    splits = [data.split(fold) for fold in range(data.fold_count)]
    most = min(MOST, *(len(training) for training, _ in splits))

    def f1(size: int) -> float:
        logits = np.empty_like(fitter.targets)
        for training, validation in splits:
            rows = training if size == most < MOST else random.choice(training, size, replace=False)
            logits[validation] = fitter.probe.fit(inputs[rows], fitter.targets[rows])(inputs[validation])
        return macro_f1(fitter.gold, logits)

    sizes = [size for halvings in range(8, -1, -1) if (size := most >> halvings) >= min(FEWEST, most)]
    draws = {size: SMALL_DRAWS if size < min(most, 200) else 1 for size in sizes}
    return [{"labels": size, "f1": float(np.mean([f1(size) for _ in range(n)]))} for size, n in draws.items()]
