"""A linear probe: the model's last layers, fitted by logistic regression on what the untrained model hands them."""

from contextlib import ExitStack
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import log_softmax
from torch import Tensor, nn

from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from ..stats.logistic import class_weights, fit_correction
from .features import Tokenised

# The prior: how far each kind of feature is expected to move a logit.
BIAS_SPREAD, ZERO_SHOT_SPREAD, ENTAILMENT_SPREAD, EXPERT_SPREAD = 0.3, 0.2, 1.5, 2.0
LONE_SPREAD = 3.0  # of the experts, where nothing else knows the answer
HALF_TRUST = 100  # labels at which the two wide kinds of feature get half of their spread
LOOSER = 4  # times the spreads, for data on which the zero-shot answers are poor
EVIDENCE = 3.0  # the gain in cross-validated log-likelihood that shows it
INNER_FOLDS = 4


class Line(NamedTuple):
    weight: NDArray  # (labels, features)
    bias: NDArray

    def __call__(self, inputs: NDArray) -> NDArray:
        return inputs @ self.weight.T + self.bias


class Probe:
    """Its features are the experts' mixed output and then, if the model has an entailment head, that head's input."""

    def __init__(self, model: StanceMoEForSequenceClassification, class_balance: float) -> None:
        self.model, self.class_balance = model, class_balance
        self.hidden = int(model.config.text_config.hidden_size)
        self.zero_shot: Line | None = None
        if model.entailment is not None:
            weight, bias = (x.detach().cpu().numpy() for x in model.entailment.classifier.parameters())
            self.zero_shot = Line(np.pad(weight, [(0, 0), (self.hidden, 0)]), bias)

    def inputs(self, features: Tokenised) -> NDArray:
        seen: list[Tensor] = []

        def read(batch: dict[str, Tensor]) -> Tensor:
            seen.clear()
            self.model(**batch)
            return torch.cat([values.float() for values in seen], 1)

        with ExitStack() as hooks:
            for layer in _classifiers(self.model.eval()):
                hooks.enter_context(layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])))
            return features.by_post(read, self.model.device)

    def fit(self, inputs: NDArray, targets: NDArray) -> Line:
        """`targets` are each row's probabilities. The result leaves the zero-shot answers only as they require."""
        if self.zero_shot is None or len(inputs) < INNER_FOLDS:
            return self._fit(inputs, targets, 1)
        parts = [np.arange(len(inputs)) % INNER_FOLDS == part for part in range(INNER_FOLDS)]

        def likelihood(freedom: float) -> float:
            logits = [self._fit(inputs[~held], targets[~held], freedom)(inputs[held]) for held in parts]
            return sum((targets[held] * log_softmax(x, axis=1)).sum() for held, x in zip(parts, logits, strict=True))

        return self._fit(inputs, targets, LOOSER if likelihood(LOOSER) > likelihood(1) + EVIDENCE else 1)

    def _fit(self, inputs: NDArray, targets: NDArray, freedom: float) -> Line:
        fit = partial(fit_correction, targets=targets, row_weights=targets @ class_weights(targets, self.class_balance))
        if self.zero_shot is None:
            (weight,), bias = fit([inputs], [LONE_SPREAD, LONE_SPREAD], np.zeros_like(targets))
            return Line(weight, bias)
        start, trust = self.zero_shot(inputs), min(1.2, freedom * len(inputs) / (len(inputs) + HALF_TRUST))
        spreads = [freedom * ZERO_SHOT_SPREAD, trust * EXPERT_SPREAD, trust * ENTAILMENT_SPREAD, freedom * BIAS_SPREAD]
        (mix, *weights), bias = fit([start, *np.hsplit(inputs, [self.hidden])], spreads, start)
        mix = mix + np.eye(len(mix))
        return Line(mix @ self.zero_shot.weight + np.hstack(weights), mix @ self.zero_shot.bias + bias)

    @torch.no_grad()
    def write(self, line: Line, model: StanceMoEForSequenceClassification) -> None:
        """Make `model`, a copy of the untrained one, answer as `line` does."""
        for layer, weight in zip(_classifiers(model), np.hsplit(line.weight, [self.hidden]), strict=False):
            layer.weight.copy_(torch.from_numpy(weight))
            layer.bias.zero_()
        layer.bias.copy_(torch.from_numpy(line.bias))


def _classifiers(model: StanceMoEForSequenceClassification) -> list[nn.Linear]:
    return [cast(nn.Linear, head.classifier) for head in (model.head, model.entailment) if head is not None]
