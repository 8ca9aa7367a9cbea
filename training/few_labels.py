"""Scores a recipe with no labels and with a few, beside TF-IDF and the stock zero-shot pipeline.

    python training/few_labels.py TEST --pool TRAIN --keep FOLDER --rows 600 --stock-rows 200

It prints JSON. The encoder reads each post once, and FOLDER keeps what it made of it, so a run can be stopped and
repeated. The models of all draws are then fitted as `train` fits them below `fine_tune_from` rows.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from transformers import pipeline

from stancemoe_hf.data import Posts, read_posts
from stancemoe_hf.data.labelled import LabelledData
from stancemoe_hf.data.splits import assign_folds
from stancemoe_hf.data.targets import SIDE
from stancemoe_hf.fitting.building import build_model, plans
from stancemoe_hf.fitting.features import Features
from stancemoe_hf.fitting.hypotheses import label_hypotheses
from stancemoe_hf.fitting.probe import Probe
from stancemoe_hf.fitting.recipe import Recipe, load_recipe
from stancemoe_hf.runtime.files import write_array
from stancemoe_hf.runtime.machine import reuse_freed_memory
from stancemoe_hf.runtime.quantization import quantize
from stancemoe_hf.stats.metrics import score
from stancemoe_hf.store.run_record import FoldResult, RunRecord
from stancemoe_hf.study.classical import fit_classical

CHUNK = 200
DRAWS = 3


def sample(path: str, rows: int | None, labels: list[str] | None = None) -> Posts:
    posts = read_posts(path, known_labels=labels)
    return posts.take(np.random.default_rng(0).permutation(len(posts))[:rows])


def kept(stem: Path, posts: Posts, work: Callable[[Posts], NDArray]) -> NDArray:
    parts = []
    for start in range(0, len(posts), CHUNK):
        rows = range(start, min(start + CHUNK, len(posts)))
        if not (file := stem.with_name(f"{stem.name}-{start}-{rows.stop}.npy")).exists():
            write_array(file, work(posts.take(rows)))
        parts.append(np.load(file))
    return np.concatenate(parts)


def stock_pipeline(recipe: Recipe, labels: list[str], posts: Posts) -> NDArray:
    """One hypothesis for each label, neutral too, in the wording of ours. Its encoder runs in int8, as ours does."""
    classify = pipeline("zero-shot-classification", model=recipe.encoder, dtype="float32")
    example = classify.tokenizer(posts.texts[0], "The author supports it.", return_tensors="pt", truncation=True)
    classify.model = quantize(classify.model, lambda model: model(**example))
    own = label_hypotheses(labels, replace(recipe, rival_template=None))
    sides = " and ".join(side[2] for side in map(SIDE.fullmatch, labels) if side)
    predicted = []
    for text, target in zip(posts.texts, posts.targets or [sides] * len(posts), strict=True):
        asked = [own.get(x, "The author is neutral about {target}.").replace("{target}", target) for x in labels]
        predicted.append(asked.index(classify(text, asked, hypothesis_template="{}", batch_size=3)["labels"][0]))
    return np.array(predicted)


def draw(pool: Posts, size: int, seed: int) -> NDArray:
    """Random rows, drawn again until each label has three, so that three folds can be made."""
    random, labels = np.random.default_rng(seed), np.array(pool.labels)
    while True:
        rows = random.choice(len(pool), size, replace=False)
        if min(np.count_nonzero(labels[rows] == label) for label in set(labels)) >= 3:
            return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("test")
    parser.add_argument("--keep", type=Path, required=True)
    parser.add_argument("--recipe", default="default")
    parser.add_argument("--rows", type=int, help="a random sample of the test rows")
    parser.add_argument("--stock-rows", type=int, default=0, help="the first of those, for the stock pipeline")
    parser.add_argument("--pool", help="the training file that labels are drawn from")
    parser.add_argument("--pool-rows", type=int, default=400)
    parser.add_argument("--sizes", type=int, nargs="+", default=[16, 50, 150])
    args = parser.parse_args()
    reuse_freed_memory()
    test = sample(args.test, args.rows)
    labels = sorted(set(test.labels))
    whole = LabelledData(labels, test, np.zeros(len(test), int))
    recipe, tokenizer = plans(load_recipe(args.recipe), whole, None)[1]
    model = build_model(recipe, labels, tokenizer)
    probe, gold = Probe(model, recipe.class_balance), whole.ids(test)

    def inputs(posts: Posts) -> NDArray:
        return probe.inputs(Features(model, posts, Path(tempfile.gettempdir()), int8=True))

    def judged(predicted: NDArray) -> dict[str, Any]:
        scores = score(gold[: len(predicted)], predicted, labels)
        names = {"f1", "f_avg"} & set(scores)
        return {"rows": len(predicted), "intervals": {x: scores["intervals"][x] for x in names}} | {
            x: scores[x] for x in names
        }

    tested = kept(args.keep / "test", test, inputs)
    untrained = probe.zero_shot(tested).argmax(1)
    result: dict[str, Any] = {"recipe": recipe.name, "zero_shot": judged(untrained)}
    if args.stock_rows:
        stock = kept(
            args.keep / "stock", test.take(range(args.stock_rows)), lambda x: stock_pipeline(recipe, labels, x)
        )
        result |= {"stock_pipeline": judged(stock), "zero_shot_on_its_rows": judged(untrained[: len(stock)])}
    if args.pool:
        pool = sample(args.pool, args.pool_rows, labels)
        pooled = kept(args.keep / "pool", pool, inputs)
        for size in args.sizes:
            for seed in range(DRAWS):
                posts = pool.take(rows := draw(pool, size, seed))
                data = LabelledData(labels, posts, assign_folds(posts, recipe.folds, recipe.seed), test)
                ours = []
                for training, validation in map(data.split, range(data.fold_count)):
                    line = probe.fit(pooled[rows][training], data.label_shares()[training])
                    ours.append(FoldResult(line(pooled[rows][validation]), line(tested)))
                words = [fit_classical("lr", data, fold) for fold in range(data.fold_count)]
                for name, folds in (("few_labels", ours), ("tf_idf", words)):
                    result.setdefault(name, {}).setdefault(size, []).append(
                        RunRecord(data, folds).metrics["test"]["f1"]
                    )
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
