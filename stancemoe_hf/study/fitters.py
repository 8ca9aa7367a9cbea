"""Gives the fold loop a way to fit each method. What methods share is made once, when the first of them needs it."""

import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor
from transformers import set_seed

from ..data.labelled import LabelledData
from ..fitting.building import build_model
from ..fitting.features import Features
from ..fitting.folds import FoldFitter, encode
from ..fitting.recipe import Recipe
from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from ..model.tokenization_stancemoe import StanceMoETokenizer
from ..runtime.devices import has_fast_bf16, process_state
from ..runtime.processes import announce
from ..runtime.progress import Progress
from ..store.run_record import FoldResult
from .classical import fit_classical
from .heads import with_head
from .methods import REFERENCE, Method
from .networks import NETWORKS
from .words import WordFeatures, encode_words

# A recipe's rates and epochs suit a pretrained encoder; a network that starts from nothing would barely move.
NETWORK_SETTINGS: dict[str, Any] = {
    "learning_rate": 3e-3,
    "head_learning_rate": None,
    "epochs": 15,
    "patience": 4,
    "batch_size": 32,
    "warmup": 0.0,
    "label_smoothing": 0.1,
    "probe_first": False,
}


class Fitters:
    def __init__(
        self,
        recipe: Recipe,
        data: LabelledData,
        tokenizer: StanceMoETokenizer | None,
        target: str | None,
        scratch: Path,
    ) -> None:
        self.recipe, self.data, self.tokenizer, self.target, self.scratch = recipe, data, tokenizer, target, scratch
        self._current: dict[tuple[str, int], FoldFitter] = {}

    def fit(self, method: Method, seed: int, fold: int, progress: Progress) -> FoldResult:
        if method.family == "classical":
            return fit_classical(method.name, self.data, fold, seed)
        if (key := (method.name, seed)) not in self._current:
            self._current = {key: self._fitter(method, seed)}
        _, result = self._current[key](fold, progress)
        if method.family == "transformer":  # its times are those that it would have alone
            result.train_seconds += self._training[1] / self.data.fold_count
            result.predict_seconds += self._test[1] / self.data.fold_count
        return result

    def _fitter(self, method: Method, seed: int) -> FoldFitter:
        recipe = replace(self.recipe, seed=seed)
        if method.family == "network":
            vectors, features = self._words
            set_seed(seed)
            network = NETWORKS[method.name](vectors, len(self.data.labels)).to(self._model.device)
            return FoldFitter(network, replace(recipe, **NETWORK_SETTINGS), self.data, features)
        as_in_train = method.name == REFERENCE and seed == self.recipe.seed
        model = self._model if as_in_train else with_head(self._model, method, seed)
        return FoldFitter(model, recipe, self.data, (self._training[0], self._test[0]))

    @cached_property
    def _model(self) -> StanceMoEForSequenceClassification:
        assert self.tokenizer is not None
        announce("bf16" if has_fast_bf16(process_state().device) else "fp32")
        return build_model(self.recipe, self.data.labels, self.tokenizer)

    @cached_property
    def _words(self) -> tuple[Tensor, tuple[WordFeatures, WordFeatures]]:
        return encode_words(self._model, self.data, self.target)

    @cached_property
    def _training(self) -> tuple[Features, float]:
        model, start = self._model, time.perf_counter()
        return encode(model, replace(self.data, test=None), self.scratch)[0], time.perf_counter() - start

    @cached_property
    def _test(self) -> tuple[Features, float]:
        assert self.data.test is not None
        model, start = self._model, time.perf_counter()
        return Features(model, self.data.test, self.scratch), time.perf_counter() - start
