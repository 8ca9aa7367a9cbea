from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stancemoe_hf import Predictor, RunRecord, StanceMoEError, evaluate, predict
from stancemoe_hf.runtime.batching import batches
from stancemoe_hf.scoring import pace, torch_model
from stancemoe_hf.scoring.scorer import Predictions, Scorer
from tests.encoders import TEXTS


@pytest.fixture(scope="module")
def predictor(trained):
    return Predictor(trained, precision="fp32")


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.lists(st.integers(2, 9), min_size=1, max_size=40), min_size=1, max_size=60), st.integers(1, 200))
def test_batches_hold_every_row_once_within_the_budget(rows, budget):
    seen = {}
    for numbers, batch in batches({"input_ids": rows}, 1, budget):
        assert batch["input_ids"].size <= budget or len(numbers) == 1
        seen |= {number: [i for i in ids if i != 1] for number, ids in zip(numbers, batch["input_ids"], strict=True)}
    assert [seen[number] for number in range(len(rows))] == rows


def test_order_is_restored_and_repeats_are_computed_once(predictor, trained):
    test, seen = RunRecord.load(trained).test, []
    with predictor.scorer.network.folds[0].head.register_forward_hook(
        lambda _, __, output: seen.append(len(output.logits))
    ):
        predictions = predictor(test.posts.texts * 3)
    np.testing.assert_allclose(predictions.probabilities, np.tile(test.probabilities, (3, 1)), atol=1e-5)
    assert sum(seen) == len(test.posts)


def test_agreement_is_the_share_of_folds_with_the_ensembles_label(predictor, trained):
    record = RunRecord.load(trained)
    expected = np.mean([result.test_logits.argmax(1) == record.test.predicted for result in record.results], 0)
    np.testing.assert_allclose(predictor(record.test.posts.texts).agreement, expected)
    assert expected.min() < 1


def test_bf16_stays_close(predictor, trained):
    rounded, exact = Predictor(trained, precision="bf16")(TEXTS), predictor(TEXTS)
    assert 0 < np.abs(rounded.probabilities - exact.probabilities).max() < 0.1


def test_eight_threads_get_the_answers_of_one(predictor):
    parts = [TEXTS[start : start + 10] for start in range(0, 160, 10)]
    with ThreadPoolExecutor(8) as pool:
        for part, answer in zip(parts, pool.map(predictor, parts), strict=True):
            np.testing.assert_array_equal(answer.logits, predictor(part).logits)


def test_no_posts_give_no_rows(predictor):
    assert predictor([]).probabilities.shape == (0, 3)


def test_what_is_not_a_model_is_named(encoder, trained, tmp_path):
    for name, message in [
        (tmp_path, "no config.json"),
        (tmp_path / "typo", "Cannot find"),
        (encoder, "not a StanceMoE"),
    ]:
        with pytest.raises(StanceMoEError, match=message):
            Predictor(name)


def test_int8_stays_close_and_owes_nothing_to_the_batch(predictor, trained):
    rounded = Predictor(trained, precision="int8")
    together = rounded(TEXTS).probabilities
    assert 0 < (error := np.abs(together - predictor(TEXTS).probabilities)).max() < 0.05
    alone = np.concatenate([rounded(text).probabilities for text in TEXTS[:20]])
    assert np.abs(alone - together[:20]).mean() < 0.1 * error.mean()


@pytest.mark.parametrize("posts", [pd.DataFrame({"text": ["a"]}), {"text": ["a"]}, ["a", None], pd.Series(["a", None])])
def test_what_is_not_a_list_of_posts_is_refused(predictor, posts):
    with pytest.raises(StanceMoEError, match=r"column of posts|must be a string"):
        predictor(posts)


@pytest.mark.parametrize("name", ["trained", "zero_shot_model"])
def test_apples_gpus_meet_few_shapes_and_give_the_same_scores(name, request, monkeypatch):
    predictor, shapes = Predictor(request.getfixturevalue(name), precision="fp32"), set()
    expected = predictor(TEXTS).logits
    network = predictor.scorer.network
    monkeypatch.setattr(torch_model, "FEW_SHAPES", (network.device.type,))
    embeddings = getattr(network, "folds", [network])[0].get_input_embeddings()
    embeddings.register_forward_hook(lambda _, inputs, __: shapes.add(inputs[0].shape))
    for count in range(8, 24):
        np.testing.assert_allclose(predictor(TEXTS[count : 2 * count]).logits, expected[count : 2 * count], atol=1e-4)
    assert {length % 16 for _, length in shapes} <= {0, network.tokenizer.model_max_length % 16}
    assert {rows // network.config.hypothesis_count for rows, _ in shapes} <= {2, 3, 4, 6, 8, 12, 16, 24}


class Shouting(Scorer):
    labels, identity = ["calm", "loud"], "shouting"

    def score(self, texts, targets):
        found = Predictions.blank(self.labels, len(texts))
        found.logits[:, 1] = [2 * text.count("!") - 1 for text in texts]
        return found


def test_the_tasks_take_any_scorer():
    posts = pd.DataFrame({"text": ["Yes!", "Well."], "label": ["loud", "calm"]})
    assert predict(Shouting(), posts)["predicted_label"].tolist() == ["loud", "calm"]
    assert evaluate(Shouting(), posts)["f1"] == 1


@pytest.mark.parametrize(("seconds_a_post", "said"), [(0.001, ""), (1, "about 17 minutes"), (9, "A cascade")])
def test_a_long_run_is_announced_with_the_faster_route(predictor, monkeypatch, caplog, seconds_a_post, said):
    clock, score = [0.0], predictor.score

    def slow(texts, targets):
        clock[0] += seconds_a_post * len(texts)
        return score(texts, targets)

    monkeypatch.setattr(predictor, "score", slow)
    monkeypatch.setattr(pace, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    with caplog.at_level("INFO"):
        predict(predictor, [f"post {number}" for number in range(1000)])
    assert said in caplog.text and "Running on the" in caplog.text
    assert ("will take" in caplog.text, "--ask" in caplog.text) == (seconds_a_post >= 1, seconds_a_post == 9)
