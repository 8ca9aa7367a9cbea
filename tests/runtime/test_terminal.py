from stancemoe_hf.runtime.terminal import align, describe
from stancemoe_hf.stats.metrics import score


def test_a_thousand_targets_fit_on_a_screen():
    targets = [f"target {row}" for row in range(999)] + ["the largest"] * 11
    lines = describe(score([0, 1] * 505, [0, 1] * 505, ["a", "b"], targets)).splitlines()
    assert len(lines) < 40
    assert any(line.startswith("the largest") for line in lines)
    assert "980 smaller targets" in lines[-1]


def test_cells_stay_as_they_are_written():
    assert align([["007", "1e3"], ["\x1b[2Ja\nb", "0.10"]]).splitlines() == ["007      1e3", "[2Ja b  0.10"]
