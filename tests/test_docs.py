"""Runs the examples of the README and the docs, with a tiny encoder in place of each pretrained one."""

import re
import shlex
import shutil

import pytest

from stancemoe_hf.cli import main
from stancemoe_hf.fitting import recipe
from stancemoe_hf.tasks import compact as distillation
from tests.conftest import write_csv
from tests.encoders import ROOT, TEXTS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Installing is CI's first step, and pushing is tested against a local Hub.
ELSEWHERE = ("make ", "pip ", "source ", "classify.push_to_hub")


@pytest.fixture
def workplace(trained, posts_file, test_file, encoder, tmp_path, monkeypatch):
    folder = shutil.copytree(recipe.BUILT_IN, tmp_path / "recipes")
    for path in folder.iterdir():
        path.write_text(re.sub(r"(?m)^(encoder|student_encoder): .*", rf"\1: {encoder}", path.read_text()))
        path.write_text(re.sub(r"(?m)^epochs: .*", "epochs: 1", path.read_text()))
    monkeypatch.setattr(recipe, "BUILT_IN", folder)
    monkeypatch.setattr(distillation, "find_spec", lambda _: None)  # the export has its own tests
    monkeypatch.chdir(tmp_path)
    for file in (posts_file, test_file):
        shutil.copy(file, tmp_path)
    for name in ("sentence-transformers/all-MiniLM-L6-v2", recipe.Recipe.student_encoder):
        shutil.copytree(encoder, name)
    write_csv(tmp_path / "corpus.csv", [{"id": n, "week": n % 3, "text": f"{x} {n}"} for n, x in enumerate(TEXTS)])
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda x: x.name)
def test_examples_run(page, workplace, trained):
    if "--output my-model" not in "".join(code for _, code in EXAMPLE.findall(page.read_text())):
        shutil.copytree(trained, "my-model")
    names = {}
    for language, code in EXAMPLE.findall(page.read_text()):
        lines = [line for line in code.splitlines() if not line.startswith(ELSEWHERE)]
        if language == "python":
            exec("\n".join(lines), names)
            continue
        for line in filter(None, lines):
            program, *arguments = shlex.split(line.replace("accelerate launch train.py", "stancemoe train"), True)
            assert (program, main(arguments)) == ("stancemoe", 0), line


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda x: x.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_demo_prints_predictions_and_names_its_report(workplace, capsys):
    assert main(["demo"]) == 0
    output = capsys.readouterr().out
    assert len(re.findall(r"(?m)^(?:Neutral|Pro-\w+) +[01]\.\d\d  ", output)) == 3
    assert "<html" in (workplace / output.split("Open the report: ")[1].strip()).read_text()
