"""Measures corrected shares, explanations and label review on real data, and prints JSON.

python training/answers.py shares MODEL
python training/answers.py explanations MODEL --posts 50
python training/answers.py review DATA --recipe small

MODEL is a folder trained with --test.
"""

import argparse
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import sem
from tqdm import tqdm

from stancemoe_hf import RunRecord, train
from stancemoe_hf.cli.options import add_column_options, columns_from
from stancemoe_hf.data import read_posts, write_table
from stancemoe_hf.scoring.torch_model import load_network
from stancemoe_hf.stats.prevalence import Correction, soften
from stancemoe_hf.store.run_record import Scored
from stancemoe_hf.tasks.explain import TokenisedPost, explain_post
from stancemoe_hf.tasks.report.review import suspect_labels

RANDOM_REMOVALS = 3


def study_shares(args: argparse.Namespace, random: np.random.Generator) -> dict[str, Any]:
    """Corpora are drawn from the test posts in shares drawn evenly from all possible ones.

    The test file is itself a sample, and corpora drawn from it all repeat its luck, which no interval counts. So
    coverage falls below its true value as the size nears the file's own.
    """
    record = RunRecord.load(args.model)
    test, classes = tested(record), len(record.data.labels)
    correction = Correction(record.out_of_fold.gold, record.out_of_fold.probabilities)
    scores, said = soften(test.probabilities), test.predicted
    pools = [np.flatnonzero(test.gold == label) for label in range(classes)]
    results = []
    for size in args.sizes or [len(said) // 10, len(said) // 3, len(said)]:
        truth = random.dirichlet(np.ones(classes), args.draws)
        corpora = [np.concatenate(list(map(random.choice, pools, random.multinomial(size, mix)))) for mix in truth]
        counted = np.array([np.bincount(said[rows], minlength=classes) / size for rows in corpora])
        found = correction(np.array([scores[rows].mean(0) for rows in corpora]), np.full(args.draws, size))
        error, counting_error = np.abs(found.share - truth).mean(), np.abs(counted - truth).mean()
        results.append(
            {
                "posts": size,
                "error": error,
                "counting_error": counting_error,
                "error_ratio": error / counting_error,
                "coverage": ((found.low <= truth) & (truth <= found.high)).mean(),
                "interval_width": (found.high - found.low).mean(),
            }
        )
    return {"labelled_posts": len(record.out_of_fold.gold), "test_posts": len(said), "corpora": results}


def study_explanations(args: argparse.Namespace, random: np.random.Generator) -> dict[str, Any]:
    """The fall in the label's score without the named words, and without as many random words of the post."""
    posts, network = tested(RunRecord.load(args.model)).posts, load_network(args.model)
    drops = []
    for row in tqdm(random.permutation(len(posts))[: args.posts], leave=False):
        text, target = posts.texts[row], posts.targets[row] if posts.targets else None
        found = explain_post(network, text, target, args.words)
        post, top = TokenisedPost(network.tokenizer, text, target), [entry["word"] for entry in found["words"]]
        if 0 < len(top) < len(post.words):
            others = [random.choice(list(post.words), len(top), False).tolist() for _ in range(RANDOM_REMOVALS)]
            left = post.scores_without(network, [top, *others])[:, network.config.labels.index(found["label"])]
            drops.append([found["score"] - left[0], found["score"] - left[1:].mean()])
    named, chance = np.transpose(drops)
    return {
        "posts": len(drops),
        "posts_with_nothing_to_compare": min(args.posts, len(posts)) - len(drops),
        "words": args.words,
        "drop_without_top_words": named.mean(),
        "drop_without_random_words": chance.mean(),
        "standard_error_of_difference": sem(named - chance),
        "share_where_top_words_drop_more": (named > chance).mean(),
    }


def study_review(args: argparse.Namespace, random: np.random.Generator) -> dict[str, Any]:
    """Give some posts another label at random, train, and count them among the first suspects."""
    posts = read_posts(args.data, columns_from(args), with_targets=args.target is None)
    labels, names = list(posts.labels or []), sorted(set(posts.labels or []))
    rows = random.choice(len(posts), round(args.share * len(posts)), replace=False).tolist()
    for row in rows:
        labels[row] = str(random.choice([name for name in names if name != labels[row]]))
    columns = {"text": posts.texts, "label": labels} | ({"target": posts.targets} if posts.targets else {})
    with tempfile.TemporaryDirectory() as scratch:
        write_table(data := Path(scratch, "flipped.jsonl"), list(columns), zip(*columns.values(), strict=True))
        record = train(data, args.output or Path(scratch, "model"), recipe=args.recipe, target=args.target)
    assert record.data.posts.labels == labels
    flipped = {record.data.posts.origins[row] for row in rows}
    hits = [suspect["origin"] in flipped for suspect in suspect_labels(record)]
    tops = sorted({min(count, len(hits)) for count in (10, 25, 50, len(rows), len(hits))})
    return {
        "posts": len(posts),
        "flipped": len(rows),
        "out_of_fold_f1": record.metrics["out_of_fold"]["f1"],
        "top": [{"suspects": count, "flipped": sum(hits[:count])} for count in tops],
    }


def tested(record: RunRecord) -> Scored:
    if record.test is None or len(set(record.test.gold)) < len(record.data.labels):
        raise SystemExit("This study needs a model trained with --test, on a file that holds every label.")
    return record.test


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    studies = parser.add_subparsers(required=True)
    shares, explanations, review = (studies.add_parser(name) for name in ("shares", "explanations", "review"))
    for command, study in ((shares, study_shares), (explanations, study_explanations), (review, study_review)):
        command.add_argument("data" if command is review else "model")
        command.add_argument("--seed", type=int, default=0)
        command.set_defaults(study=study)
    shares.add_argument(
        "--sizes", type=int, nargs="+", help="posts in a corpus (default: 1/10, 1/3, all of the test's)"
    )
    shares.add_argument("--draws", type=int, default=1000)
    explanations.add_argument("--posts", type=int, default=50)
    explanations.add_argument("--words", type=int, default=5)
    review.add_argument("--recipe", default="default")
    review.add_argument("--share", type=float, default=0.05, help="of the labels, to flip")
    review.add_argument("--output", help="keep the model here, so that a stopped run can go on")
    add_column_options(review)
    args = parser.parse_args(argv)
    print(json.dumps(args.study(args, np.random.default_rng(args.seed)), indent=2))


if __name__ == "__main__":
    main()
