"""The hypothesis that each label stands for, as far as its name shows it. No post is read."""

import re
from collections.abc import Sequence

from ..data.targets import SIDE
from .recipe import Recipe

SUPPORTING = re.compile(r"(in )?favou?r(s|able)?|pro|for|support(s|ing|ive)?|agrees?|positive")
OPPOSING = re.compile(r"against|anti|con(tra)?|oppos(es?|ed|ing)|disagrees?|negative")


def label_hypotheses(labels: Sequence[str], recipe: Recipe) -> dict[str, str]:
    """The labels that take a side, each with its hypothesis. A supporting one comes first."""
    supporting, opposing = {}, {}
    if recipe.opposing_template is None:
        return {}
    for label in labels:
        name = re.sub(r"[\s_-]+", " ", label).casefold()
        if side := SIDE.fullmatch(label):
            name, target = side[1].casefold(), side[2].replace("_", " ")
        else:
            target = "{target}"
        if SUPPORTING.fullmatch(name):
            supporting[label] = recipe.target_template.replace("{target}", target)
        elif OPPOSING.fullmatch(name):
            opposing[label] = recipe.opposing_template.replace("{target}", target)
    if recipe.rival_template and len(sides := [SIDE.fullmatch(label) for label in supporting]) == 2 and all(sides):
        # Of two rivals, many posts name only the one that they are against.
        first, second = (side[2].replace("_", " ") for side in filter(None, sides))
        for label, (own, rival) in zip(supporting, [(first, second), (second, first)], strict=True):
            supporting[label] = recipe.rival_template.replace("{target}", own).replace("{rival}", rival)
    return supporting | opposing
