import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from stancemoe_hf.fitting.building import make_tokenizer
from stancemoe_hf.fitting.recipe import load_recipe
from stancemoe_hf.study.fitters import Fitters
from stancemoe_hf.study.methods import all_methods
from stancemoe_hf.study.networks import HIDDEN, NETWORKS, BothWays, Words
from stancemoe_hf.study.words import VECTOR_SIZE, WordFeatures, _reduced

FILLERS = ["the", "town", "is", "we", "it", "and", "for", "new"]


def accuracy(name, data, recipe, scratch):
    recipe = load_recipe(recipe)
    fitters = Fitters(recipe, data, make_tokenizer(recipe, data, None), None, scratch)
    result = fitters.fit(all_methods(recipe)[name], 0, 0, lambda share: None)
    return np.mean(result.test_logits.argmax(1) == data.ids(data.test))


def posts_with(phrases, count):
    random = np.random.default_rng(0)
    for _ in range(count):
        for phrase in phrases:
            before, after = (" ".join(random.choice(FILLERS, random.integers(0, 3))) for _ in range(2))
            yield f"{before} {phrase} {after}", phrase


@pytest.mark.parametrize("name", NETWORKS)
def test_learns_a_small_task(name, data_of, tiny_recipe, tmp_path):
    data = data_of(list(posts_with(["bridge", "ferry", "council"], 60)))
    assert accuracy(name, data, tiny_recipe, tmp_path) > 0.9


@pytest.mark.parametrize("name", NETWORKS)
def test_only_bilstm_cannot_solve_a_task_that_needs_the_target(name, data_of, tiny_recipe, tmp_path):
    rows = [
        (text, str(f"{target} yes" in text), target)
        for text, _ in posts_with(["bridge yes ferry no", "bridge no ferry yes"], 200)
        for target in ("bridge", "ferry")
    ]
    score = accuracy(name, data_of(rows), tiny_recipe, tmp_path)
    assert score == 0.5 if name == "bilstm" else score > 0.9


@pytest.mark.parametrize("name", NETWORKS)
def test_padding_changes_nothing(name):
    torch.manual_seed(0)
    network = NETWORKS[name](torch.randn(20, 8), 3).eval()
    ids, targets = torch.randint(20, (3, 9)), torch.randint(20, (3, 4))
    lengths = [(1, 4), (9, 1), (4, 2)]
    masks = [torch.arange(size) < torch.tensor(lengths)[:, [side]] for side, size in enumerate((9, 4))]
    together = network(ids, masks[0], targets, masks[1]).logits
    for row, (post, target) in enumerate(lengths):
        alone = network(ids[[row], :post], masks[0][[row], :post], targets[[row], :target], masks[1][[row], :target])
        torch.testing.assert_close(alone.logits[0], together[row])


def test_both_ways_equals_a_packed_bidirectional_lstm():
    torch.manual_seed(0)
    ours, stock = BothWays(8), torch.nn.LSTM(8, HIDDEN, batch_first=True, bidirectional=True)
    stock.load_state_dict(ours.ahead.state_dict() | {f"{k}_reverse": v for k, v in ours.back.state_dict().items()})
    vectors, lengths, start = torch.randn(3, 7, 8), torch.tensor([7, 4, 1]), tuple(torch.randn(2, 2, 3, HIDDEN))
    real = torch.arange(7) < lengths[:, None]
    expected = pad_packed_sequence(stock(pack_padded_sequence(vectors, lengths, True), start)[0], True)[0]
    torch.testing.assert_close(ours(Words(vectors, real), start)[real], expected[real])


def test_a_post_holds_neither_its_target_nor_special_tokens(data_of, tiny_recipe):
    data = data_of([("the bridge", "a", "ferry"), ("\x00", "b", "town")] * 4)
    tokenizer = make_tokenizer(load_recipe(tiny_recipe), data, None)
    features = WordFeatures(tokenizer, data.test, None)
    assert tokenizer.batch_decode(features.encoded["input_ids"]) == ["the bridge", "[PAD]"]
    assert tokenizer.batch_decode(features.targets["input_ids"]) == ["ferry", "town"]


def test_reduced_vectors_keep_the_main_axes():
    torch.manual_seed(0)
    vectors = torch.randn(300, 20) @ torch.randn(20, 200)
    reduced = _reduced(vectors, 250)
    assert reduced.shape == (300, VECTOR_SIZE)
    ratios = torch.pdist(reduced) / torch.pdist(vectors)
    assert ratios.max() / ratios.min() < 1.001
