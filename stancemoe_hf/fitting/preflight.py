"""What a user should know, or be stopped for, before any weights load."""

import logging
import re
import shutil
import timeit
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import psutil
import torch

from ..data import Posts
from ..data.labelled import LabelledData
from ..data.splits import post_keys
from ..model.errors import StanceMoEError
from ..model.tokenization_stancemoe import StanceMoETokenizer
from ..runtime.devices import has_fast_bf16, process_state, uses_cpu
from ..runtime.processes import announce
from ..scoring.pace import FASTER_ROUTE_SECONDS, LONG_RUN_SECONDS, duration
from .building import Plan, skeleton
from .features import MEMORY_BOUND
from .new_model import trunk_depth
from .recipe import Recipe

logger = logging.getLogger(__name__)

# English takes about 0.25 tokens a letter in an English vocabulary; other languages take 0.4 and more.
FOREIGN_TOKENS_PER_LETTER = 0.37
MULTILINGUAL_VOCABULARY = 200_000
MATRIX_SHARE = 0.75  # of a layer's time on a CPU
MEMORY_PER_WEIGHT = 18  # bytes, at the peak of the default recipe on long posts


def summarise_rows(data: LabelledData) -> None:
    posts = data.posts
    counts = ", ".join(f"{label} {count:,}" for label, count in sorted(Counter(posts.labels).items()))
    logger.info("Training rows: %s (%s)", f"{len(posts):,}", counts)
    if data.test is not None:
        logger.info("Test rows: %s", f"{len(data.test):,}")
    _report_skipped([*posts.skipped, *(data.test.skipped if data.test else [])])
    _report_conflicts(posts)


def summarise(data: LabelledData, tokenizer: StanceMoETokenizer, recipe: Recipe) -> None:
    summarise_rows(data)
    posts = data.posts
    targets: list[Any] = posts.targets or [None] * len(posts)
    rooms = {target: tokenizer.room(tokenizer.prompt(target), tokenizer.model_max_length) for target in set(targets)}
    cut = sum(n > rooms[target] for n, target in zip(tokenizer.count_tokens(posts.texts), targets, strict=True))
    logger.info(
        "Posts that will be cut to %d tokens: %s (%.0f%%)", recipe.max_length, f"{cut:,}", 100 * cut / len(posts)
    )
    report_language(posts, tokenizer, recipe)
    report_memory(recipe)


def check_disk(recipe: Recipe, data: LabelledData, tokenizer: StanceMoETokenizer, output: Path, folds: int) -> None:
    """`folds` are still to be trained."""
    encoder = skeleton(recipe.encoder)
    hidden, whole = encoder.config.hidden_size, 4 * encoder.num_parameters()
    layers = whole - 4 * encoder.get_input_embeddings().weight.numel()
    depth = trunk_depth(encoder.config.num_hidden_layers, recipe.frozen_share, recipe.min_trained_layers)
    own = layers * (1 - depth / encoder.config.num_hidden_layers) if depth else whole
    head = 4 * hidden * (5 * hidden + 2304)
    needed = (whole - own) * (folds == data.fold_count) + folds * (own + head)
    for posts in filter(None, (data.posts, data.test)):
        states = 4 * hidden * _tokens(tokenizer, posts)
        needed += states if depth and states > MEMORY_BOUND else 0
    free = shutil.disk_usage(output).free
    logger.info("Disk needed: about %.2f GB (%.1f GB free)", needed / 1e9, free / 1e9)
    if needed > free:
        raise StanceMoEError(
            f"The run needs about {needed / 1e9:.2f} GB and the disk of {output} has {free / 1e9:.2f} GB free. "
            "Make room and run the same command again."
        )


def announce_training(plan: Plan, data: LabelledData, folds: int, extra_passes: float) -> None:
    """Say where the `folds` that are left will train and, on a CPU, about how long that will take.

    `extra_passes` through the encoder, for each post, go into the zero-shot baseline.
    """
    (recipe, tokenizer), bf16 = plan, has_fast_bf16(process_state().device)
    announce("bf16" if bf16 else "fp32")
    if not uses_cpu():
        return
    config = skeleton(recipe.encoder).config
    layers = config.num_hidden_layers
    trained = layers - trunk_depth(layers, recipe.frozen_share, recipe.min_trained_layers)
    epochs = recipe.epochs_for(len(data.split(0)[0]))
    # Tokens times the layers that they go through. A step of training costs three passes, and one of validation one.
    tokens = _tokens(tokenizer, data.posts) * (layers + trained * (folds * epochs * (3 - 2 / data.fold_count) - 1))
    tokens += _tokens(tokenizer, data.posts) * layers * extra_passes
    if data.test is not None:
        tokens += _tokens(tokenizer, data.test) * (layers + trained * (folds - 1))
    if (seconds := tokens * _seconds_a_token(config.hidden_size, bf16)) > LONG_RUN_SECONDS:
        faster = " --recipe fast takes a fraction of that, at lower scores." * (seconds > FASTER_ROUTE_SECONDS / 2)
        logger.info(f"Training will take about {duration(seconds)}.{faster * (recipe.name != 'fast')}")


def _tokens(tokenizer: StanceMoETokenizer, posts: Posts) -> int:
    """All that the encoder reads of them."""
    return len(tokenizer.question.hypotheses) * sum(map(len, tokenizer(posts.texts, posts.targets)["input_ids"]))


def _seconds_a_token(hidden: int, bf16: bool) -> float:
    """In one layer, whose matrices are twelve squares of its width."""
    square = torch.ones(hidden, hidden, dtype=torch.bfloat16 if bf16 else torch.float32)
    return 12 * min(timeit.repeat(lambda: square @ square, number=1, repeat=5)) / hidden / MATRIX_SHARE


def report_memory(recipe: Recipe) -> None:
    """The system ends a process that runs out of memory without a word, so say it now."""
    needed, free = MEMORY_PER_WEIGHT * skeleton(recipe.encoder).num_parameters(), psutil.virtual_memory().available
    if (uses_cpu() or torch.backends.mps.is_available()) and needed > free:
        logger.warning(
            f"Training may need {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are free. If it crawls or is "
            "killed, close other programs, or use a smaller --recipe: medium, fast or small."
        )


def _report_skipped(skipped: list[tuple[str, str]]) -> None:
    by_reason = defaultdict(list)
    for origin, reason in skipped:
        by_reason[reason].append(origin)
    for reason, origins in by_reason.items():
        logger.warning("Skipped rows, %s: %s (%s)", reason, f"{len(origins):,}", _some(origins))


def _report_conflicts(posts: Posts) -> None:
    rows, labels = defaultdict(list), posts.labels or []
    for row, key in enumerate(post_keys(posts)):
        rows[key].append(row)
    if torn := [posts.origins[same[0]] for same in rows.values() if len({labels[row] for row in same}) > 1]:
        logger.warning("Duplicate posts with conflicting labels, kept as they are: %d (%s)", len(torn), _some(torn))


def report_language(posts: Posts, tokenizer: StanceMoETokenizer, recipe: Recipe) -> None:
    sample = [text[:2000] for text in posts.texts[:: max(1, len(posts) // 2000)]]
    words = [" ".join(word for word in text.split() if word.isalpha()).lower() for text in sample]
    letters = sum(len(text.replace(" ", "")) for text in words)
    ids = [i for text in words for i in tokenizer.encode(text, add_special_tokens=False, verbose=False)]
    foreign = len(ids) > FOREIGN_TOKENS_PER_LETTER * letters and len(tokenizer) < MULTILINGUAL_VOCABULARY
    if foreign or ids.count(tokenizer.unk_token_id) > 0.05 * len(ids):
        logger.warning(
            "Much of this text is outside the encoder's vocabulary. If it is not English, use --recipe multilingual."
        )
    text = "\n".join(sample)
    for kind, listed in (("cue", recipe.cue_words), ("contrast", recipe.contrast_words)):
        if listed and not re.search(rf"\b({'|'.join(map(re.escape, listed))})\b", text, re.IGNORECASE):
            logger.warning(
                f"No {kind} word occurs in the posts, so that expert has none to use. --recipe multilingual adds "
                f"Arabic lists; for other languages give --{kind}-words FILE."
            )


def _some(origins: list[str]) -> str:
    return ", ".join(origins[:3]) + (", …" if len(origins) > 3 else "")
