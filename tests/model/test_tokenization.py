import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stancemoe_hf import StanceMoEError, StanceMoETokenizer
from tests.encoders import TEXTS, tokenizer_of

KINDS = ["wordpiece", "bpe", "unigram"]


def wrap(kind="wordpiece", **options):
    return StanceMoETokenizer.wrap(tokenizer_of(kind), 32, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_short_posts_get_the_encoders_own_ids(kind):
    assert wrap(kind, keep_end=0.5)("Save the ferry!", "bridge") == tokenizer_of(kind)("Save the ferry!", "bridge")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("repeats", [1, 70])
def test_a_long_post_keeps_its_start_its_end_and_its_target(kind, repeats):
    tokenizer = wrap(kind, keep_end=0.5, target_template="on {target}")
    ids = tokenizer(f"first {' '.join(TEXTS) * repeats} last", "the ferry")["input_ids"]
    text = tokenizer.decode(ids).replace(" ", "")
    assert 28 <= len(ids) <= 32
    assert text.startswith("[CLS]first")
    assert text.endswith("last[SEP]ontheferry[SEP]")


def test_without_keep_end_the_post_is_cut_as_in_the_paper():
    text = " ".join(TEXTS)
    assert wrap()(text) == tokenizer_of("wordpiece")(text, truncation=True, max_length=32)


@pytest.mark.parametrize("kind", KINDS)
def test_any_string_fits(kind):
    tokenizer = wrap(kind, keep_end=0.5, target="ferry")
    ending = tokenizer("")["input_ids"][1:]

    @settings(derandomize=True, max_examples=40, deadline=None)
    @given(st.text(st.characters(exclude_categories=())), st.integers(1, 300))
    def check(text, repeats):
        ids = tokenizer(text * repeats + "\ud83d")["input_ids"]
        assert len(ids) <= 32
        assert ids[-len(ending) :] == ending

    check()


@pytest.mark.parametrize("kind", KINDS)
def test_special_tokens_in_a_post_stay_text(kind, tmp_path):
    wrap(kind).save_pretrained(tmp_path)
    for tokenizer in (wrap(kind), StanceMoETokenizer.from_pretrained(tmp_path)):
        ids = tokenizer("no [SEP] [CLS][PAD]")["input_ids"][1:-1]
        assert not set(ids) & set(tokenizer.all_special_ids)
        assert tokenizer.decode(ids).replace(" ", "").upper() == "NO[SEP][CLS][PAD]"


def test_a_fixed_target_is_applied_and_another_is_refused(tmp_path):
    wrap(target="ferry").save_pretrained(tmp_path)
    tokenizer = StanceMoETokenizer.from_pretrained(tmp_path)
    assert tokenizer("yes") == tokenizer("yes", "Ferry") == tokenizer_of("wordpiece")("yes", "ferry")
    with pytest.raises(StanceMoEError, match="one target 'ferry'"):
        tokenizer("yes", "bridge")


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"needs_target": True}, ("yes",), "needs a target"),
        ({"needs_target": True}, (["yes", "no"], ["ferry", " "]), "needs a target"),
        ({"needs_target": True}, ("yes", float("nan")), "needs a target"),
        ({"needs_target": False}, ("yes", "ferry"), "without targets"),
        ({}, (["yes", "no"], ["ferry"]), "one target for each"),
        ({}, ("yes", "ferry " * 40), "no room"),
        ({}, (["yes", None],), "must be a string"),
    ],
)
def test_mistakes_are_named(options, arguments, message):
    with pytest.raises(StanceMoEError, match=message):
        wrap(**options)(*arguments)
