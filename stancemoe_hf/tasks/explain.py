"""Why a model gave a post its label: the gate, each expert's share, the markers and the words that matter most.

A word's effect is measured, by scoring the post without it. One gradient pass through one fold chooses the few words
that are worth that cost, so a long post takes no more passes than a short one.
"""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import regex
import torch
from numpy.typing import NDArray
from scipy.special import softmax

from ..data import USUAL_COLUMNS, Columns, Source, read_posts
from ..data.posts import is_blank
from ..model.ensemble import StanceMoEEnsemble
from ..model.errors import StanceMoEError
from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from ..model.tokenization_stancemoe import StanceMoETokenizer
from ..runtime.precision import is_rounded
from ..runtime.processes import announce
from ..runtime.progress import progress_bar
from ..scoring.corpus import target_in_force
from ..scoring.merging import merging_margin
from ..scoring.near_ties import lead
from ..scoring.torch_model import Network, load_network, run_model, tokenizer_of
from ..scoring.torch_scorer import TorchScorer

WORDS = 5
CANDIDATES_A_WORD = 2
# An emoji or a Chinese character stands alone, since no space parts it from its neighbours.
WORD = regex.compile(r"[\p{Han}\p{Extended_Pictographic}]|[\w--\p{Han}]+(?:['’][\w--\p{Han}]+)*", regex.V1)


def explain(
    model: str | Path,
    posts: Source,
    *,
    target: str | None = None,
    words: int = WORDS,
    columns: Columns = USUAL_COLUMNS,
    precision: str = "auto",
) -> list[dict[str, Any]]:
    """One explanation a post, as plain JSON values. docs/predicting.md lists the keys.

    Args:
        posts: one post, a list or column of them, or a table: a `Path`, a `datasets.Dataset` or a DataFrame.
        target: one target for all posts, for a model that was trained with a target column.
        words: the most words to name for a post. Each costs two passes through the model.
        precision: "auto" scores a post as `predict` does. "fp32" is exact.
    """
    if words < 0:
        raise StanceMoEError(f"--words must be 0 or more; got {words}.")
    if precision not in ("auto", "fp32"):
        raise StanceMoEError(f"The precision of an explanation must be auto or fp32; got {precision!r}.")
    is_table = isinstance(posts, Path) or hasattr(posts, "itertuples") or hasattr(posts, "column_names")
    texts: Any = [posts] if isinstance(posts, str) else [] if is_table else list(posts)  # type: ignore[arg-type]
    if not all(isinstance(post, str) and not is_blank(post) for post in texts):
        raise StanceMoEError("A post is blank or is not text, so there is nothing to explain. Leave it out.")
    network = load_network(model, device="cpu")
    scorer = TorchScorer(model, precision, network)
    target = target_in_force(scorer, target)
    targets: Any = None
    if is_table:
        fixed, wanted = target or scorer.question.target, scorer.needs_target and not target
        table = read_posts(
            posts, columns, labelled=False, with_targets=wanted, target=fixed, trained_on=scorer.trained_on
        )
        texts, targets = table.texts, table.targets
    if scorer.needs_target and not (target or targets):
        raise StanceMoEError("This model needs to know what the stance is about. Say so with --target.")
    network.to(scorer.network.device)
    announce(scorer.precision, scorer.device)
    pairs = progress_bar("Explaining", list(zip(map(str, texts), targets or [target] * len(texts), strict=True)))
    return [explain_post(network, text, its_target, words, scorer.networks) for text, its_target in pairs]


def explain_post(
    network: Network, text: str, target: str | None = None, words: int = WORDS, twins: Sequence[Network] = ()
) -> dict[str, Any]:
    """`network` is an ensemble, one of its folds or a single model. Its faster `twins` do all but the gradient.

    The first of them scores the post. A second one takes over for a near tie, as in `predict`.
    """
    post, config, fast = (
        TokenisedPost(tokenizer_of(network), text, target),
        network.config,
        twins[0] if twins else network,
    )
    labels, parts = config.labels, [*config.experts, *["entailment"] * bool(config.entailment_activation)]
    inputs = {name: torch.tensor([ids], device=network.device) for name, ids in post.inputs.items()}
    with torch.no_grad(), torch.autocast(network.device.type, torch.bfloat16, enabled=is_rounded(fast)):
        output = fast(**inputs, output_gate_weights=True)
        if len(twins) > 1 and lead(output.logits.cpu().numpy())[0] < (merging_margin(network) or 0):
            output = (fast := twins[1])(**inputs, output_gate_weights=True)
    scores = output.logits[0].cpu().double().softmax(0)  # Apple's GPUs have no float64
    best = int(scores.argmax())
    fold = network.folds[np.argmax(config.fold_weights)] if isinstance(network, StanceMoEEnsemble) else network
    masks = fold.find_markers(fold.pairs(**inputs))

    candidates = list(post.words) if words else []
    if len(candidates) > (most := CANDIDATES_A_WORD * words):
        pull = _sensitivity(fold, inputs, best)
        candidates = sorted(candidates, key=lambda word: -np.linalg.norm(pull[post.words[word]]))[:most]
    effects = scores[best].item() - post.scores_without(fast, [[word] for word in candidates])[:, best]
    ranked = sorted(zip(candidates, effects.tolist(), strict=True), key=lambda pair: -pair[1])

    def by_label(values: torch.Tensor) -> dict[str, float]:
        return dict(zip(labels, values.tolist(), strict=True))

    return {
        "text": text,
        "target": target,
        "shortened": post.shortened,
        "label": labels[best],
        "score": scores[best].item(),
        "scores": by_label(scores),
        "logits": by_label(output.logits[0]),
        "gate_weights": dict(zip(config.experts, output.gate_weights[0].tolist(), strict=True)),
        "expert_logits": dict(zip(parts, map(by_label, output.expert_logits[0]), strict=True)),
        "cues": post.phrases(masks.cues[0].tolist()),
        "contrast_markers": post.phrases(masks.contrasts[0].tolist()),
        "words": [{"word": word, "effect": effect} for word, effect in ranked[:words] if effect > 0],
    }


class TokenisedPost:
    """What the model reads of a post, with the tokens of each of its words. A word's repeats count as one."""

    def __init__(self, tokenizer: StanceMoETokenizer, text: str, target: str | None) -> None:
        encoded = tokenizer(text, target, return_offsets_mapping=True)
        self.offsets = encoded.pop("offset_mapping")
        self.inputs: dict[str, list[int]] = dict(encoded)
        # The offsets are into the post as it is once its middle is cut out.
        room = tokenizer.room(tokenizer.prompt(target), tokenizer.model_max_length)
        self.text = tokenizer.shorten([text], [room])[0]
        self.shortened = tokenizer.count_tokens([text])[0] > room

        spellings: dict[str, str] = {}
        word_at: dict[int, str] = {}
        for match in WORD.finditer(self.text):
            word_at |= dict.fromkeys(range(*match.span()), spellings.setdefault(match[0].casefold(), match[0]))
        self.words: dict[str, list[int]] = {}
        for token, segment in enumerate(encoded.sequence_ids()):
            start, end = self.offsets[token]
            end += not self.text[start:end].strip()  # a space that is a token of its own goes with the next word
            if segment == 0 and (word := next(filter(None, map(word_at.get, range(start, end))), None)):
                self.words.setdefault(word, []).append(token)

    def scores_without(self, network: Network, removals: Sequence[Sequence[str]]) -> NDArray:
        """Every label's score, with each set of words taken out in turn. Nothing that was cut moves in."""
        gaps = [[token for word in words for token in self.words[word]] for words in removals]
        variants = {name: [np.delete(ids, gap).tolist() for gap in gaps] for name, ids in self.inputs.items()}
        return softmax(run_model(network, variants, is_rounded(network))[0], axis=1)

    def phrases(self, marked: list[bool]) -> list[str]:
        runs = [list(run) for found, run in groupby(range(len(marked)), marked.__getitem__) if found]
        return [self.text[self.offsets[run[0]][0] : self.offsets[run[-1]][1]].strip() for run in runs]


@torch.enable_grad()
def _sensitivity(fold: StanceMoEForSequenceClassification, inputs: dict[str, torch.Tensor], label: int) -> NDArray:
    """For each token, the length of gradient × embedding for the label's log-odds."""
    embeddings = fold.get_input_embeddings()
    gain = torch.ones(
        *inputs["input_ids"].shape, embeddings.get_parameter("weight").shape[1], device=fold.device, requires_grad=True
    )
    # Every hypothesis's pair begins with the post, and is shorter than the input that holds them all.
    with embeddings.register_forward_hook(lambda _, __, vectors: vectors * gain[:, : vectors.shape[1]]):
        logits = fold(**inputs).logits[0]
    log_odds = logits[label] - torch.cat([logits[:label], logits[label + 1 :]]).logsumexp(0)
    return torch.autograd.grad(log_odds, gain)[0][0].norm(dim=-1).cpu().numpy()
