import pytest

from stancemoe_hf.data.duplicates import PostIndex, post_key, shared_keys

POST = "Build the bridge now, because the queue for the ferry is unbearable and my shift starts at six every day."
CUT = f"RT @someone: {POST[:80]}…"


@pytest.mark.parametrize(
    "copy", [POST.upper(), f" {POST}\n".replace(" ", "\u00a0 "), f"{POST} https://t.co/a", f"RT @a: rt @b_2: {POST}"]
)
def test_copies_have_one_key(copy):
    assert post_key(copy) == post_key(POST)


@pytest.mark.parametrize(
    "pair",
    [("https://t.co/a", "https://t.co/b"), ("@a yes", "@b yes"), (POST + " Yes.", POST + " No..."), ("👍", "👎")],
)
def test_other_posts_stay_apart(pair):
    assert len(set(shared_keys(pair))) == 2
    assert PostIndex.of(pair[:1]).find(pair) == [0, -1]


def test_a_cut_retweet_is_its_whole_post():
    assert len(set(shared_keys([POST, CUT, f"RT @someone_else: {POST[:70]} https://t…"]))) == 1
    assert PostIndex.of(["other", POST]).find([CUT]) == PostIndex.of(["other", CUT]).find([POST]) == [1]


def test_targets_must_match_where_both_sides_have_them():
    index = PostIndex.of([POST, POST], ["Bridge", "Ferry"])
    assert index.find([POST, CUT, POST], ["ferry", "bridge", "tunnel"]) == [1, 0, -1]
    assert index.find([POST]) == PostIndex.of([POST]).find([POST], ["tunnel"]) == [0]
