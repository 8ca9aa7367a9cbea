from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stancemoe_hf import Predictor, RunRecord, StanceMoEError
from stancemoe_hf.runtime.batching import batches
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
    with predictor.model.folds[0].head.register_forward_hook(lambda _, __, output: seen.append(len(output.logits))):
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
    with pytest.raises(StanceMoEError, match="int8 needs"):
        Predictor(trained, precision="int8")
