"""What only a new model needs: its pretrained encoder, its tokenizer, and its word lists as token ids."""

import hashlib
import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import ModelCard
from tokenizers import Tokenizer
from transformers import AutoModel, AutoTokenizer, PreTrainedModel, TokenizersBackend
from transformers.utils import cached_file
from transformers.utils import logging as transformers_logging
from yaml import YAMLError

from ..model.checkpoint import NO_HUB_KERNELS
from ..model.errors import StanceMoEError
from ..model.markers import MarkerFinder
from ..model.modeling_stancemoe import StanceMoEForSequenceClassification
from ..model.tokenization_stancemoe import StanceMoETokenizer
from ..model.trunk import splits_exactly
from ..store.hooks import no_progress_bars
from ..store.hub import route_pipeline_pushes
from .lexicon import CONTRAST_WORDS, CUE_WORDS

logger = logging.getLogger(__name__)


def new_model(
    kind: type[StanceMoEForSequenceClassification],
    encoder: str | Path,
    labels: Sequence[str],
    *,
    max_length: int = 128,
    frozen_share: float = 0.0,
    min_trained_layers: int = 1,
    cue_words: Sequence[str] = CUE_WORDS["english"],
    contrast_words: Sequence[str] = CONTRAST_WORDS["english"],
    tokenizer: StanceMoETokenizer | None = None,
    **settings: Any,
) -> StanceMoEForSequenceClassification:
    """`from_encoder`: a pretrained encoder under a new head, with its tokenizer as `model.tokenizer`.

    `frozen_share` of the layers, and the embeddings with them, are left out of training, as far as that leaves
    `min_trained_layers`. Pass a `tokenizer` from `StanceMoETokenizer.wrap` to set how targets are handled. Other
    keywords are fields of `StanceMoEConfig`.
    """
    if len(labels) < 2 or len(set(labels)) < len(labels):
        raise StanceMoEError(f"labels must be two or more different names; got {list(labels)}.")
    tokenizer = tokenizer or wrap_tokenizer(AutoTokenizer.from_pretrained(encoder), max_length)
    backbone = load_encoder(encoder)
    depth = trunk_depth(backbone.config.num_hidden_layers, frozen_share, min_trained_layers)
    if depth and not splits_exactly(backbone, depth):
        logger.warning("This encoder cannot be split into a trunk and upper layers, so all of it is trained.")
        depth = 0
    config = kind.config_class(
        text_config=backbone.config,
        frozen_layers=depth,
        id2label=dict(enumerate(labels)),
        label2id={label: index for index, label in enumerate(labels)},
        question=asdict(tokenizer.question),
        hypothesis_count=len(tokenizer.question.hypotheses),
        cue_words=list(cue_words),
        contrast_words=list(contrast_words),
        cue_ids=spellings(cue_words, tokenizer),
        contrast_ids=spellings(contrast_words, tokenizer),
        separator_id=-1 if tokenizer.sep_token_id is None else tokenizer.sep_token_id,
        tokenizer_size=len(tokenizer),
        tokenizer_id=tokenizer.init_kwargs.get("tokenizer_id"),
        **_provenance(encoder) | settings,
    )
    model = kind(config, backbone)
    model.tokenizer = tokenizer
    learn_word_edges(model.markers, tokenizer)
    for parameter in model.trunk_parameters().values():
        parameter.requires_grad_(False)
    route_pipeline_pushes()
    return model.eval()


def trunk_depth(layers: int, frozen_share: float, min_trained_layers: int) -> int:
    return min(round(frozen_share * layers), max(0, layers - min_trained_layers))


def wrap_tokenizer(
    tokenizer: TokenizersBackend,
    max_length: int,
    *,
    target: str | None = None,
    needs_target: bool | None = None,
    target_template: str | Sequence[str] = "{target}",
    keep_end: float = 0.0,
) -> StanceMoETokenizer:
    """`StanceMoETokenizer.wrap`: build on an encoder's tokenizer.

    Args:
        target: the one target of every post.
        needs_target: whether each post must bring its own target. None accepts posts with and without.
        target_template: the hypothesis that is made from a target, or several.
        keep_end: the share of a long post's tokens that are taken from its end.
    """
    several = not isinstance(target_template, str) and len(target_template) > 1
    backend = _without_special_pieces(tokenizer)
    settings = {
        "model_max_length": max_length,
        "model_input_names": list(dict.fromkeys([*tokenizer.model_input_names, *["token_type_ids"] * several])),
        "padding_side": "right",
        "split_special_tokens": True,  # "[SEP]" in a post is text
        "fixed_target": target,
        "needs_target": False if target else needs_target,
        "target_template": target_template,
        "keep_end": keep_end,
    }
    return StanceMoETokenizer(
        tokenizer_object=Tokenizer.from_str(backend),
        tokenizer_id=hashlib.sha256((backend + json.dumps(settings)).encode()).hexdigest()[:16],
        **settings,
        **tokenizer.special_tokens_map,
    )


def _without_special_pieces(tokenizer: TokenizersBackend) -> str:
    """The backend as JSON. A Unigram vocabulary holds "[SEP]" as its likeliest piece, which text must not match."""
    backend = json.loads(tokenizer.backend_tokenizer.to_str()) | {"truncation": None, "padding": None}
    if backend["model"]["type"] == "Unigram":
        pieces, special = backend["model"]["vocab"], set(tokenizer.all_special_tokens)
        rarest = min(score for _, score in pieces)
        for piece in pieces:
            if piece[0] in special:
                piece[1] = rarest * len(piece[0]) - 1  # below any spelling, even letter by letter
    return json.dumps(backend)


@no_progress_bars()
def load_encoder(name: str | Path) -> PreTrainedModel:
    # transformers would print a table of the checkpoint's own head, which is dropped on purpose.
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    try:
        encoder, report = AutoModel.from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, **NO_HUB_KERNELS
        )
    finally:
        transformers_logging.set_verbosity(verbosity)
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler")):
        raise StanceMoEError(f"The encoder {name} lacks {len(missing)} tensors, such as {missing[0]}. Choose another.")
    encoder.config._name_or_path = ""  # it would be saved, and may be a private path
    return encoder


def _provenance(encoder: str | Path) -> dict[str, str]:
    """The encoder's Hub id and commit, never a local path, and the licence that its card states."""
    found = {}
    if not Path(encoder).exists():
        snapshot = Path(cached_file(encoder, "config.json")).parent
        found = {"encoder_name": str(encoder), "encoder_revision": snapshot.name}
    with suppress(OSError, ValueError, YAMLError):  # there may be no card, or no network to fetch it
        card = cached_file(encoder, "README.md")
        if isinstance(stated := ModelCard.load(card, ignore_metadata_errors=True).data.license, str):
            found["encoder_license"] = stated
    return found


def spellings(words: Sequence[str], tokenizer: TokenizersBackend) -> list[list[int]]:
    """The id sequences of `words` in each letter case, at the start, after a space and after punctuation."""
    found = set()
    for word in words:
        for form in {word, word.lower(), word.capitalize(), word.title(), word.upper()}:
            for before in ("", " ", "(", ",", "\n"):
                encoding = tokenizer.backend_tokenizer.encode(before + form, add_special_tokens=False)
                ids = tuple(i for i, (_, end) in zip(encoding.ids, encoding.offsets, strict=True) if end > len(before))
                if ids and tokenizer.unk_token_id not in ids:
                    found.add(ids)
    return [list(ids) for ids in sorted(found, key=lambda ids: (len(ids), ids))]


def learn_word_edges(markers: MarkerFinder, tokenizer: TokenizersBackend) -> None:
    """Decode each token after "a". That shows how it joins on, whatever the kind of vocabulary."""
    backend = tokenizer.backend_tokenizer
    anchor = backend.encode("a", add_special_tokens=False).ids
    start = len(backend.decode(anchor, skip_special_tokens=False))
    pairs = backend.decode_batch([[*anchor, token] for token in range(len(tokenizer))], skip_special_tokens=False)
    markers.ends_in_letter[:-1] = torch.tensor([text[start:][-1:].isalnum() for text in pairs])
    markers.attaches_letter[:-1] = torch.tensor([text[start:][:1].isalnum() for text in pairs])
