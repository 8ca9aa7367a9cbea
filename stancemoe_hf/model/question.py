"""What a model is asked about each post."""

from dataclasses import dataclass

from .errors import StanceMoEError


@dataclass(frozen=True)
class Question:
    """The encoder reads a post once beside each hypothesis, such as "The author supports {target}."."""

    hypotheses: tuple[str, ...] = ("{target}",)
    target: str | None = None  # the one target of every post
    needs_target: bool | None = None  # whether each post must bring its own; None accepts posts with and without

    def sentences(self, target: str | None) -> list[str]:
        """The hypotheses about a post's target. There are none if they need a target and the model has none."""
        target = target.strip() if isinstance(target, str) else ""  # a blank cell of a DataFrame is NaN
        if self.needs_target and not target:
            raise StanceMoEError('This model needs a target with each post: pass {"text": post, "text_pair": target}.')
        if self.needs_target is False and target and target.casefold() != (self.target or "").casefold():
            made = f"for the one target {self.target!r}" if self.target else "without targets"
            raise StanceMoEError(
                f"This model was made {made}, so it cannot judge {target[:80]!r}. Leave the target out."
            )
        if not (target := self.target or target) and "{target}" in self.hypotheses[0]:
            return []
        return [hypothesis.replace("{target}", target) for hypothesis in self.hypotheses]
