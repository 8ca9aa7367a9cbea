"""Runs the examples of the README and the docs, with a tiny encoder in place of each pretrained one."""

import json
import re
import shlex
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import openpyxl
import pytest
import uvicorn

from stancemoe_hf.cli import main
from stancemoe_hf.fitting import recipe
from stancemoe_hf.tasks import compact as distillation
from tests.conftest import write_csv
from tests.encoders import ROOT, ROWS, TEXTS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Installing is CI's first step, and pushing is tested against a local Hub.
ELSEWHERE = ("make ", "pip ", "source ", "classify.push_to_hub")


@pytest.fixture
def workplace(trained, posts_file, test_file, encoder, entailment_encoder, tmp_path, monkeypatch):
    folder = shutil.copytree(recipe.BUILT_IN, tmp_path / "recipes")
    for path in folder.iterdir():
        text = re.sub(r"(?m)^(encoder|student_encoder): .*", rf"\1: {entailment_encoder}", path.read_text())
        path.write_text(text if path.stem != "compact" else re.sub(r"(?m)^epochs: .*", "epochs: 1", text))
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
            if arguments[0] == "sample":
                code_sheet(arguments[arguments.index("--output") + 1])


def code_sheet(path):
    """As a coder would, for the target "the new bridge"."""
    stances = {"Pro-Bridge": "favor", "Pro-Ferry": "against", "Neutral": "neutral"}
    book = openpyxl.load_workbook(path)
    header, *rows = book.worksheets[0].rows
    text, label = ([cell.value for cell in header].index(name) for name in ("text", "label"))
    for row in rows:
        row[label].value = stances[ROWS[int(row[text].value.split()[-1])]["label"]]
    book.save(path)


def test_the_notebook_runs(workplace):
    names = {}
    for cell in json.loads((ROOT / "docs/study.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    truth = names["known"].label.value_counts(normalize=True)
    assert [row["share"] for row in names["found"]] == pytest.approx(
        [truth[x["label"]] for x in names["found"]], abs=0.15
    )
    assert "zero-shot" in names["record"].baselines


def test_the_http_recipe_serves_the_model(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained, "my-model")
    names = {}
    exec(next(code for _, code in EXAMPLE.findall((ROOT / "docs/serving.md").read_text()) if "FastAPI" in code), names)
    server = uvicorn.Server(uvicorn.Config(names["app"], log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        pool.submit(server.run, [listener])

        def post(**body):
            connection = HTTPConnection(*listener.getsockname(), timeout=60)
            connection.request("POST", "/predict", json.dumps(body), {"Content-Type": "application/json"})
            answer = connection.getresponse()
            return answer.status, json.load(answer)

        try:
            (status, answers), refused = post(texts=["", *TEXTS[:3]]), post(texts=["a"], target="taxes")
        finally:
            server.should_exit = True
    assert status == 200 and [x["label"] for x in answers] == names["predictor"](["", *TEXTS[:3]]).predicted_labels
    assert refused[0] == 422 and "taxes" in refused[1]["detail"]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda x: x.name)
def test_links_lead_somewhere(page):
    def exists(name, heading):
        file = page.parent / (name or page.name)
        titles = re.findall(r"(?m)^#+ (.*)", file.read_text()) if heading else []
        return file.exists() and heading in ["", *(re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles)]

    links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)", page.read_text())
    assert [link for link in links if not exists(*link)] == []


def test_the_demo_prints_predictions_and_names_its_report(workplace, capsys):
    assert main(["demo"]) == 0
    output = capsys.readouterr().out
    assert len(re.findall(r"(?m)^(?:Neutral|Pro-\w+) +[01]\.\d\d  ", output)) == 3
    assert len(re.findall(r"\d+% \(\d+% to \d+%\)", output)) == 3
    assert "<html" in (workplace / output.split("Open the report: ")[1].strip()).read_text()
