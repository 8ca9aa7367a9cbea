"""Posts as Trainer's input, with the trunk's output computed once and kept for every fold and epoch."""

import copy
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..data import Posts
from ..runtime.batching import pad, take
from ..runtime.devices import packs_bf16
from ..runtime.precision import round_matrices
from ..runtime.progress import progress_bar
from ..scoring.torch_model import batches_on

MEMORY_BOUND = 1 << 30  # bytes of trunk states for a set of posts; more than this goes to disk


class Features:
    """Tokenised posts. Models that share a tokenizer and a trunk can share one of these."""

    def __init__(self, model: Any, posts: Posts, scratch: Path, bf16: bool = False) -> None:
        self.encoded = dict(model.tokenizer(posts.texts, posts.targets))
        self.pad_id = model.tokenizer.pad_token_id
        self.lengths = np.array([len(ids) for ids in self.encoded["input_ids"]])
        self.starts = np.concatenate([[0], self.lengths.cumsum()])
        self.bf16 = bf16
        self.states: Tensor | None = None  # (all tokens, hidden)
        if model.config.frozen_layers:
            self.states = self._run_trunk(model, scratch)

    def dataset(self, rows: NDArray, labels: NDArray) -> Dataset:
        """Those rows, with `labels` for all posts as class ids or as probabilities."""
        return Dataset.from_dict({"row": rows, "length": self.lengths[rows], "labels": labels[rows].tolist()})

    def collate(self, examples: list[dict[str, Any]]) -> dict[str, Tensor]:
        rows = [example["row"] for example in examples]
        padded = pad(take(self.encoded, rows), self.pad_id)
        batch = {name: torch.from_numpy(values) for name, values in padded.items()} | self._beside_tokens(rows)
        return batch | {"labels": torch.tensor([example["labels"] for example in examples])}

    @torch.no_grad()
    def logits(self, model: Any) -> NDArray:
        logits = np.empty((len(self.lengths), model.config.num_labels))
        for rows, batch in self.batches(model.eval().device):
            logits[rows] = model(**batch).logits.cpu().numpy()
        return logits

    def batches(self, device: torch.device) -> Iterator[tuple[NDArray, dict[str, Tensor]]]:
        """All posts in sorted batches. The caller's loop runs in these features' precision."""
        for rows, batch in batches_on(device, self.encoded, self.pad_id, self.bf16):
            yield rows, batch | {name: tensor.to(device) for name, tensor in self._beside_tokens(rows).items()}

    def _beside_tokens(self, rows: Any) -> dict[str, Tensor]:
        if self.states is None:
            return {}
        own = [self.states[self.starts[row] : self.starts[row + 1]] for row in rows]
        return {"trunk_states": pad_sequence(own, batch_first=True)}

    @torch.no_grad()
    def _run_trunk(self, model: Any, scratch: Path) -> Tensor:
        states = _allocate((int(self.starts[-1]), model.config.text_config.hidden_size), scratch)
        if self.bf16:  # autocast would round frozen weights again for each batch
            model = copy.deepcopy(model, {id(part): part for part in (model.tokenizer, *model.parameters())})
            round_matrices(model, packs_bf16(model.device))
        with progress_bar("Frozen layers", total=len(states)) as bar:
            for rows, batch in self.batches(model.eval().device):
                for row, own in zip(rows, model.run_trunk(**batch).cpu(), strict=True):
                    states[self.starts[row] : self.starts[row + 1]] = own[: self.lengths[row]]
                bar.update(self.lengths[rows].sum())
        return states


def _allocate(shape: tuple[int, int], scratch: Path) -> Tensor:
    if (size := 4 * shape[0] * shape[1]) <= MEMORY_BOUND:
        return torch.empty(shape)
    # The file has no name, so even a killed run leaves nothing. It is filled now because a full disk is an error
    # here, but a crash in the middle of a memory map. Only the first machine of a launch has the output folder.
    with tempfile.TemporaryFile(dir=scratch if scratch.is_dir() else None) as file:
        for start in range(0, size, 1 << 24):
            file.write(bytes(min(1 << 24, size - start)))
        file.flush()
        return torch.from_numpy(np.memmap(file, np.float32, "r+", shape=shape))
