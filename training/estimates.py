"""Measures the estimates' coverage and worth in repeated draws, and adds the figures to a JSON file.

python training/estimates.py checked PREDICTIONS... [--gold COLUMN] [--by COLUMN] [--period month]
python training/estimates.py likeness DATA... [--label-column COLUMN]
python training/estimates.py tfidf DATA --output PREDICTIONS [--unseen-target]

PREDICTIONS hold score_<label> columns and the true labels. `tfidf` writes such a file by cross-validation.
Worth is the mean squared error of the checked labels alone, divided by ours. Worth by width compares the squared mean
widths of Wilson's interval on the labels alone, corrected for a finite corpus, and of ours.
"""

import argparse
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stancemoe_hf.cli.options import add_column_options, columns_from
from stancemoe_hf.data import Columns, read_posts, write_table
from stancemoe_hf.data.spelling import usual_spellings
from stancemoe_hf.runtime.files import read_json, write_json
from stancemoe_hf.stats.likeness import Likeness
from stancemoe_hf.stats.prediction_powered import Corpus, Interval, coefficients, difference, shares
from stancemoe_hf.stats.sampling import chances_after
from stancemoe_hf.tasks.estimation.inputs import Inputs, open_inputs
from stancemoe_hf.tasks.estimation.variables import PERIODS, as_periods

RESULTS = Path(__file__).parent / "results" / "estimates.json"
RARE_SHARE = 0.03
WEIGHT_SPREAD = 2.0  # of the logarithms: a hundredth of the posts hold over a third of the weight
LABELLED = 300  # posts, in the test of likeness
CORPUS = 1000

Random = np.random.Generator
# From a corpus with a checked sample, to intervals; and from a corpus's labels, to the true figures.
Estimator = tuple[Callable[[Corpus], list[Interval]], Callable[[Corpus], NDArray]]


def of_shares(groups: NDArray) -> Estimator:
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]

    def plain(corpus: Corpus) -> NDArray:
        weights = corpus.weights * ~np.isnan(corpus.answers[:, 0]) / corpus.chances.clip(1e-12)
        with np.errstate(invalid="ignore"):
            return np.array([weights[x] @ np.nan_to_num(corpus.answers[x]) / weights[x].sum() for x in members])

    return lambda corpus: [fit.interval for fit in shares(corpus, members)], plain


def of_difference(groups: NDArray) -> Estimator:
    members, plain = [np.flatnonzero(groups), np.flatnonzero(~groups)], of_shares(groups)[1]
    return (
        lambda corpus: [difference(*(fit.interval for fit in shares(corpus, members, beyond_corpus=True)))],
        lambda corpus: np.diff(plain(corpus), axis=0),
    )


def of_effects(design: NDArray) -> Estimator:
    return (
        lambda corpus: [fit.interval for fit in coefficients(corpus, design)[1:]],
        lambda corpus: np.linalg.lstsq(design[corpus.checked], corpus.answers[corpus.checked])[0][1:],
    )


def cases(whole: Corpus, groups: NDArray | None, random: Random) -> Iterator[tuple[str, Corpus, Estimator, NDArray]]:
    """Each case's name, its corpus with every label, its estimator, and the strata that it is drawn evenly from."""
    gold, one = whole.answers.argmax(1), np.zeros(len(whole.scores), dtype=int)
    yield "shares", whole, of_shares(one), one
    rarest = np.flatnonzero(gold == np.bincount(gold).argmin())
    kept = np.setdiff1d(np.arange(len(gold)), rarest[round(RARE_SHARE * (len(gold) - len(rarest))) :])
    yield "rare class", whole.take(kept), of_shares(one[kept]), one[kept]
    yield "weights", replace(whole, weights=random.lognormal(0, WEIGHT_SPREAD, len(gold))), of_shares(one), one
    copies = np.repeat(np.arange(len(gold)), random.geometric(0.4, len(gold)))
    yield "copies", replace(whole.take(copies), clusters=copies), of_shares(one[copies]), one[copies]
    # A made-up column that goes with the first label, as a party would.
    side = random.random(len(gold)) < 0.2 + 0.25 * whole.answers[:, 0]
    scores = whole.scores.copy()
    scores[side] = random.permutation(scores[side])
    yield "useless in one group", replace(whole, scores=scores), of_shares(side), side * 1
    yield "uneven chances", whole, of_shares(one), side * 1
    yield "difference", whole, of_difference(side), one
    age = random.normal(size=len(gold)) + 0.5 * whole.answers[:, 0]
    yield "effects", whole, of_effects(np.c_[one + 1, side, age]), one
    if groups is not None:
        yield "own groups", whole, of_shares(groups), one


def repeat(whole: Corpus, estimator: Estimator, strata: NDArray, size: int, draws: int, random: Random) -> dict:
    estimate, plain = estimator
    members, truth = [np.flatnonzero(strata == x) for x in np.unique(strata)], plain(whole)
    found, alone = [], []
    for _ in range(draws):
        drawn = np.zeros(len(strata), dtype=bool)
        for rows in members:
            drawn[random.choice(rows, min(len(rows), size // len(members)), replace=False)] = True
        chances = chances_after(np.zeros(len(drawn)), np.zeros_like(drawn), drawn, strata)
        corpus = replace(whole, answers=np.where(drawn[:, None], whole.answers, np.nan), chances=chances)
        found.append(estimate(corpus))
        alone.append(plain(corpus))
    value, low, high = np.ma.masked_invalid(found).transpose(2, 0, 1, 3)  # (draws, figures, labels)
    covered = (low - 1e-9 <= truth) & (truth <= high + 1e-9)
    errors = [(np.ma.array(x - truth, mask=value.mask) ** 2).mean(0) for x in (np.array(alone), value)]
    often = (
        covered.count(0) >= covered.count(0).max() / 2
    )  # A figure that is seldom given has too few draws to be judged alone.
    result = {
        "given": 1 - value.mask.mean(),
        "coverage": covered.mean(),
        "least_coverage": covered.mean(0)[often].min(),
        "worth": errors[0][often].sum() / errors[1][often].sum(),
        "least_worth": (errors[0] / errors[1])[often].min(),
        "width": (high - low).mean(),
    }
    if truth.shape[0] == len(members) == 1 and np.ptp(whole.weights) == 0 and abs(truth.sum() - 1) < 1e-9:
        posts, share = size / (1 - size / len(strata)), np.array(alone)
        wilson = 2 * 1.96 * np.sqrt(posts * share * (1 - share) + 0.96) / (posts + 3.84)
        result["worth_by_width"] = (wilson.mean() / result["width"]) ** 2
    return {name: None if x is np.ma.masked else round(float(x), 3) for name, x in result.items()}


def study_checked(args: argparse.Namespace, random: Random) -> Iterator[tuple[str, Any]]:
    for file in args.files:
        inputs = Inputs(None, file, [args.gold, *args.by], "--gold", None, None, True, Columns())
        with open_inputs(inputs) as opened:
            predictions, (gold, *by), weights, *_ = opened.read()
        spelled = usual_spellings(gold.values, predictions.labels)
        answers = np.eye(len(predictions.labels))[[predictions.labels.index(spelled[x]) for x in gold.values]]
        whole = Corpus(predictions.scores, answers[gold.codes], weights, weights)
        groups = (as_periods(by[0], args.period) if args.period else by[0]).codes if by else None
        explained = [np.corrcoef(x, y)[0, 1] ** 2 for x, y in zip(whole.scores.T, whole.answers.T, strict=True)]
        result = {"posts": len(weights), "draws": args.draws, "variance_explained": round(float(np.mean(explained)), 3)}
        for name, corpus, estimator, strata in cases(whole, groups, random):
            for size in args.sizes:
                result[f"{name}, {size}"] = repeat(corpus, estimator, strata, size, args.draws, random)
        yield Path(file).stem, result


def study_likeness(args: argparse.Namespace, random: Random) -> Iterator[tuple[str, Any]]:
    """Each target is a topic. Its posts that are not taken as labelled make corpora of any balance."""
    topics = {}
    for file in args.files:
        posts = read_posts(file, columns_from(args))
        names, gold = (
            np.array(posts.targets or [Path(file).stem] * len(posts)),
            np.unique(posts.labels, return_inverse=True)[1],
        )
        topics |= {
            name: (np.array(posts.texts, dtype=object)[names == name], gold[names == name]) for name in np.unique(names)
        }

    def judged(labelled: str, other: str) -> tuple[bool, float]:
        texts, gold = topics[labelled]
        known, rest = np.split(random.permutation(len(gold)), [min(LABELLED, len(gold) // 2)])
        pool, stances = (texts[rest], gold[rest]) if other == labelled else topics[other]
        chances = (random.dirichlet(np.ones(stances.max() + 1)) / np.bincount(stances).clip(1))[stances]
        likeness = Likeness(texts[known], gold[known], random.choice(pool, CORPUS, p=chances / chances.sum()))
        return not likeness.testable or likeness.differs(), likeness.separation()[0]

    result = {}
    for name, pairs in {
        "other balance": [(x, x) for x in topics],
        "other topic": list(permutations(topics, 2)),
    }.items():
        if pairs:
            withheld, areas = np.transpose([judged(*pairs[draw % len(pairs)]) for draw in range(args.draws)])
            spread = np.quantile(areas, [0, 0.5, 1]).round(3).tolist()
            result[name] = {
                "corpora": args.draws,
                "withheld": round(withheld.mean(), 3),
                "area_least_median_most": spread,
            }
    yield " and ".join(Path(file).stem for file in args.files), result


def write_tfidf(args: argparse.Namespace) -> None:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import KFold, LeaveOneGroupOut, cross_val_predict

    posts = read_posts(args.data, columns_from(args))
    targets = posts.targets or [""] * len(posts)
    features = TfidfVectorizer(sublinear_tf=True).fit_transform(map("{} {}".format, posts.texts, targets))
    folds = (
        list(LeaveOneGroupOut().split(features, groups=targets))
        if args.unseen_target
        else KFold(5, shuffle=True, random_state=0)
    )
    scores = cross_val_predict(
        LogisticRegression(max_iter=300),
        features,
        posts.labels,
        cv=folds,
        method="predict_proba",
        params={"sample_weight": np.full(len(posts), 10)},
    )
    own = {"gold": posts.labels, "target": targets, "group": posts.groups or targets}
    header = [*own, *(f"score_{label}" for label in np.unique(posts.labels))]
    write_table(args.output, header, zip(*own.values(), *scores.round(6).T.tolist(), strict=True))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    checked, likeness, tfidf = (commands.add_parser(name) for name in ("checked", "likeness", "tfidf"))
    for command, study, draws in ((checked, study_checked, 1000), (likeness, study_likeness, 60)):
        command.add_argument("files", nargs="+")
        command.add_argument("--draws", type=int, default=draws)
        command.add_argument("--seed", type=int, default=0)
        command.add_argument("--output", type=Path, default=RESULTS)
        command.set_defaults(study=study)
    checked.add_argument("--gold", default="gold", help="the column of true labels")
    checked.add_argument("--by", nargs=1, default=[], help="a column of groups")
    checked.add_argument("--period", choices=PERIODS, help="if that column holds dates")
    checked.add_argument("--sizes", type=int, nargs="+", default=[50, 200])
    add_column_options(likeness)
    tfidf.add_argument("data")
    tfidf.add_argument("--output", required=True)
    tfidf.add_argument("--unseen-target", action="store_true", help="score each target by a model of the others")
    add_column_options(tfidf, group=True)
    args = parser.parse_args(argv)
    if args.command == "tfidf":
        return write_tfidf(args)
    for name, result in args.study(args, np.random.default_rng(args.seed)):
        results = read_json(args.output) if args.output.exists() else {}
        results.setdefault(args.command, {})[name] = result
        write_json(args.output, results)
        print(name, *(f"  {case}: {json.dumps(figures)}" for case, figures in result.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main()
