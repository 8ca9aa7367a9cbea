"""The agreement of a set of posts' coders, as figures and as sentences."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data import Posts
from .agreement import compare_with_coders, krippendorff_alpha, tied


def coder_agreement(posts: Posts, predicted: Sequence[str] | None = None) -> dict[str, Any] | None:
    """Figures that name no coder and fit in JSON, or None for posts of one coder. `predicted` is a label a post.

    `alpha` is None where it is undefined. The comparison with the model needs posts with two votes or more.
    """
    if not posts.votes:
        return None
    voted = {label for votes in posts.votes for label in votes.values()}
    labels = sorted(voted if predicted is None else voted.union(predicted))
    counts = posts.vote_counts(labels)
    alpha, shared = krippendorff_alpha(counts), int((counts.sum(axis=1) > 1).sum())
    figures: dict[str, Any] = {
        "count": len({coder for votes in posts.votes for coder in votes}),
        "posts": len(posts),
        "posts_with_several_votes": shared,
        "ties": int(tied(counts).sum()),
        "alpha": None if np.isnan(alpha) else alpha,
    }
    if predicted is not None and shared:
        ids = np.array([labels.index(label) for label in predicted])
        result = compare_with_coders(counts, ids, None if posts.groups is None else np.array(posts.groups))
        figures |= {
            "coder_agreement": result.coders,
            "model_agreement": result.model,
            "difference": result.model - result.coders,
            "difference_interval": [result.low, result.high],
        }
    return figures


def describe_agreement(figures: dict[str, Any]) -> str:
    """The result of `coder_agreement` in sentences."""
    shared = figures["posts_with_several_votes"]
    if not shared:
        return "No post has the votes of two coders, so their agreement is unknown."
    alpha = "undefined, as all votes are the same" if figures["alpha"] is None else f"{figures['alpha']:.2f}"
    sentences = [
        f"{shared:,} of {figures['posts']:,} posts have several votes, from {figures['count']:,} coders.",
        f"Krippendorff's alpha is {alpha}, and {figures['ties']:,} post(s) are tied.",
    ]
    if "difference" in figures:
        low, high = (100 * bound for bound in figures["difference_interval"])
        sentences += [
            f"Two coders agree on {figures['coder_agreement']:.1%} of those posts, and the model and a coder on "
            f"{figures['model_agreement']:.1%}: a difference of {100 * figures['difference']:+.1f} points "
            f"(95% interval {low:+.1f} to {high:+.1f}).",
            f"The model agrees with the coders {'less' if high < 0 else 'more'} than they agree with each other."
            if high < 0 or low > 0
            else "These posts do not show that the model agrees with the coders more or less than they do themselves.",
        ]
    return " ".join(sentences)
