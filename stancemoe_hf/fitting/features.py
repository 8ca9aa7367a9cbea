"""Posts as Trainer's input, with the trunk's output computed once and kept for every fold and epoch."""

import copy
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object
from datasets import Dataset
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ..data import Posts
from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from ..runtime.batching import Encoded, fill_out, pad, take
from ..runtime.devices import packs_bf16, process_state
from ..runtime.precision import round_matrices
from ..runtime.progress import progress_bar
from ..scoring.int8 import checked_int8_twin
from ..scoring.torch_model import FEW_SHAPES, batches_on, tokenizer_of

MEMORY_BOUND = 1 << 30  # bytes of trunk states for a set of posts; more than this goes to disk
EXCHANGED_POSTS = 128  # from each process at a time

Batch = dict[str, Tensor]


class Tokenised:
    """Posts as token ids.

    If `shared`, the processes of a launch divide every pass over the posts, so all of them must ask for it.
    """

    def __init__(self, encoded: Encoded, pad_id: int, bf16: bool = False, shared: bool = False) -> None:
        self.encoded, self.pad_id, self.bf16, self.shared = encoded, pad_id, bf16, shared
        self.fill_within: int | None = None  # the longest length, if batches are filled out to a few shapes
        self.lengths = np.array([len(ids) for ids in encoded["input_ids"]])

    def dataset(self, rows: NDArray, labels: NDArray) -> Dataset:
        """Those rows, with `labels` for all posts as class ids or as probabilities."""
        return Dataset.from_dict({"row": rows, "length": self.lengths[rows], "labels": labels[rows].tolist()})

    def collate(self, examples: list[dict[str, Any]]) -> Batch:
        rows = [example["row"] for example in examples]
        padded = pad(take(self.encoded, rows), self.pad_id)
        if self.fill_within:  # in length only: added rows would count in the loss
            padded = {name: x[: len(rows)] for name, x in fill_out(padded, self.pad_id, self.fill_within).items()}
        batch = self._complete(rows, {name: torch.from_numpy(values) for name, values in padded.items()})
        return batch | {"labels": torch.tensor([example["labels"] for example in examples])}

    def logits(self, model: nn.Module) -> NDArray:
        return self.by_post(lambda batch: model(**batch).logits, next(model.eval().parameters()).device).astype(float)

    def by_post(self, work: Callable[[Batch], Tensor], device: torch.device) -> NDArray:
        """The vector that `work` gives each post, in the posts' order."""
        found = dict(self._each(lambda batch: list(work(batch).cpu().numpy()), device))
        return np.array([found[row] for row in range(len(found))])

    @torch.no_grad()
    def _each(self, work: Callable[[Batch], list[NDArray]], device: torch.device) -> Iterator[tuple[int, NDArray]]:
        """Every post's number and result. `work` gets batches of similar lengths, in these features' precision."""
        state, order = process_state(), np.argsort(-self.lengths, kind="stable")
        rank, size = (state.process_index, state.num_processes) if self.shared else (0, 1)
        step = EXCHANGED_POSTS * size if size > 1 else len(order)
        for start in range(0, len(order), step):
            own = order[start : start + step][rank::size]
            done: list[tuple[int, NDArray]] = []
            for places, tokens in batches_on(device, take(self.encoded, own), self.pad_id, self.bf16, self.fill_within):
                batch = {name: tensor.to(device) for name, tensor in self._complete(own[places], tokens).items()}
                done += zip(own[places].tolist(), work(batch)[: len(places)], strict=True)
                if size == 1:
                    yield from done
                    done = []
            if size > 1:
                yield from gather_object(done)

    def _complete(self, rows: Sequence[int] | NDArray, tokens: Batch) -> Batch:
        """The model's inputs for those rows."""
        return tokens


class Features(Tokenised):
    """Posts with their trunk states. Models that share a tokenizer and a trunk can share one of these."""

    def __init__(
        self,
        model: StanceMoEForSequenceClassification,
        posts: Posts,
        scratch: Path,
        bf16: bool = False,
        shared: bool = False,
        int8: bool = False,
    ) -> None:
        """`int8` lets the trunk run in that precision, where it is right and faster."""
        tokenizer = tokenizer_of(model)
        super().__init__(dict(tokenizer(posts.texts, posts.targets)), tokenizer.pad_token_id, False, shared)
        if model.device.type in FEW_SHAPES:
            self.fill_within = int(self.lengths.max())
        self.states: list[Tensor] | None = None  # for each post, (tokens, hypotheses, hidden)
        if twin := int8 and checked_int8_twin(model, trunk_only=True):
            self.states = self._run_trunk(twin, scratch)
        self.bf16 = bf16
        if model.config.frozen_layers and not twin:
            self.states = self._run_trunk(model, scratch)

    def _complete(self, rows: Sequence[int] | NDArray, tokens: Batch) -> Batch:
        if self.states is None:
            return tokens
        states = pad_sequence([self.states[row] for row in rows], batch_first=True)
        if self.fill_within:
            added_rows, added_tokens = np.subtract(tokens["input_ids"].shape, states.shape[:2]).tolist()
            states = nn.functional.pad(states, (0, 0, 0, 0, 0, added_tokens, 0, added_rows))
        return tokens | {"trunk_states": states.transpose(1, 2).flatten(0, 1)}

    def _run_trunk(self, model: StanceMoEForSequenceClassification, scratch: Path) -> list[Tensor]:
        count = model.config.hypothesis_count
        room = _allocate((int(self.lengths.sum()), count, model.config.text_config.hidden_size), scratch)
        states = list(room.split(self.lengths.tolist()))
        if self.bf16:  # autocast would round frozen weights again for each batch
            model = copy.deepcopy(model, {id(part): part for part in (model.tokenizer, *model.parameters())})
            round_matrices(model, packs_bf16(model.device))

        def run(batch: Batch) -> list[NDArray]:
            longest = model.pairs(**batch)["attention_mask"].sum(1).view(-1, count).amax(1).tolist()
            found = model.run_trunk(**batch).unflatten(0, (-1, count)).transpose(1, 2).float().cpu().numpy()
            return [own[:length] for own, length in zip(found, longest, strict=True)]

        with progress_bar("Frozen layers", total=len(room)) as bar:
            for row, own in self._each(run, model.eval().device):
                states[row] = states[row][: len(own)].copy_(torch.from_numpy(own))
                bar.update(self.lengths[row])
        return states


def _allocate(shape: tuple[int, ...], scratch: Path) -> Tensor:
    if (size := 4 * int(np.prod(shape))) <= MEMORY_BOUND:
        return torch.empty(shape)
    # The file has no name, so even a killed run leaves nothing. It is filled now because a full disk is an error
    # here, but a crash in the middle of a memory map. Only the first machine of a launch has the output folder.
    with tempfile.TemporaryFile(dir=scratch if scratch.is_dir() else None) as file:
        for start in range(0, size, 1 << 24):
            file.write(bytes(min(1 << 24, size - start)))
        file.flush()
        return torch.from_numpy(np.memmap(file, np.float32, "r+", shape=shape))
