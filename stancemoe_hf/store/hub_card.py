"""Puts a model's card into a repo without losing what the repo's owner wrote there."""

import logging
import re
import zlib

from huggingface_hub import ModelCard, ModelCardData

from .card import MODEL_NAME

logger = logging.getLogger(__name__)

BESIDE = "model_card.md"
# It shows whether the text is still as it was pushed, and which licence was ours and not the owner's choice.
STAMP = re.compile(r"<!-- pushed by stancemoe_hf: text (?P<text>\w+), licence (?P<licence>.*?) -->\n?")
OUR_FIELDS = ("base_model", "library_name", "pipeline_tag", "model_name", "eval_results")


def card_files(ours: str, theirs: str | None, repo: str, tags: list[str]) -> dict[str, bytes]:
    """What to upload for the card `ours`, given the README that the repo holds."""
    card = ModelCard(STAMP.sub("", ours.replace(MODEL_NAME, repo)))
    stamp = f"<!-- pushed by stancemoe_hf: text {_digest(card.text)}, licence {card.data.get('license')} -->\n"
    old = ModelCard(theirs, ignore_metadata_errors=True) if theirs else None
    pushed = old and STAMP.search(old.text)
    if old and old.text.strip() and not (pushed and pushed["text"] == _digest(old.text)):
        logger.warning("%s has a README of its own, which is kept. This model's card is in %s.", repo, BESIDE)
        return {BESIDE: card.content.encode()}
    kept = {key: value for key, value in vars(old.data).items() if value and key not in OUR_FIELDS} if old else {}
    if pushed and kept.get("license") == pushed["licence"]:
        del kept["license"]
    kept["tags"] = list(dict.fromkeys([*(card.data.get("tags") or []), *kept.get("tags", []), *tags]))
    card.data = ModelCardData(**vars(card.data) | kept)
    return {"README.md": f"{card.content.rstrip()}\n\n{stamp}".encode()}


def _digest(text: str) -> str:
    return f"{zlib.crc32(' '.join(STAMP.sub('', text).split()).encode()):08x}"
