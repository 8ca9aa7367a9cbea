import numpy as np
import pytest

from stancemoe_hf.stats.likeness import Likeness

GOLD = np.arange(300) % 3


def posts(random, stances, topic="bridge"):
    """Each stance has words of its own, so a change of balance changes the words a great deal."""
    draws = random.zipf(1.5, (len(stances), 12))
    kinds = [["common"] * 5 + [topic] * 3 + [f"stance{stance}"] * 4 for stance in stances]
    return [" ".join(map("{}x{}".format, kind, own)) for kind, own in zip(kinds, draws, strict=True)]


@pytest.mark.parametrize("balance", [[1, 0, 0], [0.05, 0.9, 0.05], [0.5, 0.5, 0], [1 / 3] * 3])
def test_no_balance_of_stances_differs_and_another_topic_does(balance):
    random = np.random.default_rng(0)
    labelled, stances = posts(random, GOLD), random.choice(3, 400, p=balance)
    assert not Likeness(labelled, GOLD, posts(random, stances)).differs()
    assert Likeness(labelled, GOLD, posts(random, stances, "tunnel")).differs()


def test_copies_and_the_labelled_posts_themselves_make_no_difference():
    random = np.random.default_rng(1)
    labelled = posts(random, GOLD)
    for corpus in (posts(random, GOLD[:60]) * 20, labelled, labelled + posts(random, GOLD)):
        likeness = Likeness(labelled, GOLD, corpus)
        assert likeness.testable
        assert not likeness.differs()


def test_a_few_posts_cannot_be_tested():
    random = np.random.default_rng(2)
    assert not Likeness(posts(random, GOLD), GOLD, posts(random, GOLD[:5], "tunnel") * 100).testable
