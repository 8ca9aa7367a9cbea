import errno
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from stancemoe_hf import cli
from stancemoe_hf.cli import main
from stancemoe_hf.model.errors import StanceMoEError

STANCEMOE = Path(sys.executable).with_name("stancemoe")


def fail_with(monkeypatch, error):
    def run(args):
        raise error

    monkeypatch.setattr("stancemoe_hf.cli.evaluate.run", run)
    return main(["evaluate", "model", "data.csv"])


def test_help_lists_the_commands_and_loads_no_heavy_library():
    env = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run([STANCEMOE, "--help"], env=env, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"torch", "transformers", "datasets", "pandas", "numpy", "pyarrow", "sklearn"}
    assert all(name in done.stdout for name in cli.COMMANDS)


def test_a_command_that_loads_torch_ends_with_its_own_last_word(entailment_encoder, tmp_path):
    options = ["--target", "the bridge", "--encoder", entailment_encoder]
    done = subprocess.run([STANCEMOE, "zero-shot", *options, "--output", tmp_path], capture_output=True, check=True)
    assert done.stderr.splitlines()[-1].startswith(b"neutral:")


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"stancemoe {version('stancemoe_hf')}\n"


def test_a_wrong_option_takes_two_lines(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["predict", "model"])
    assert len(capsys.readouterr().err.splitlines()) == 2


@pytest.mark.parametrize("option", ["--test", "--output", "--target", "--text-column"])
def test_a_repeated_option_is_not_dropped(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["train", "posts.csv", option, "a", option, "b", "--output", "a"])
    assert f"{option} takes one value" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("error", "code", "words"),
    [
        (StanceMoEError("Mend it."), 1, "Mend it."),
        (FileNotFoundError(errno.ENOENT, "No such file", "a.csv"), 1, "a.csv: No such file"),
        (OSError(errno.ENOSPC, "anything"), 1, "disk is full"),
        (RuntimeError(f"I/O error: {os.strerror(errno.ENOSPC)} (os error 28)"), 1, "disk is full"),
        (ConnectionError("refused\nand\nmuch\nmore"), 1, "Check the connection"),
        (RuntimeError("CUDA out of memory. Tried to allocate 2 GiB"), 1, "ACCELERATE_USE_CPU=1"),
        (KeyboardInterrupt(), 130, "Stopped"),
    ],
)
def test_mistakes_and_mishaps_take_a_line_or_two(monkeypatch, capsys, error, code, words):
    assert fail_with(monkeypatch, error) == code
    out, err = capsys.readouterr()
    assert words in err and len(err.splitlines()) <= 2 and not out


def test_the_hub_clients_network_error_is_short(monkeypatch, capsys):
    from huggingface_hub import get_session

    client_library = sys.modules[type(get_session()).__module__.partition(".")[0]]
    assert fail_with(monkeypatch, client_library.ConnectError("no route")) == 1
    assert "Check the connection" in capsys.readouterr().err


def test_a_fault_of_ours_keeps_its_traceback(monkeypatch):
    with pytest.raises(KeyError):
        fail_with(monkeypatch, KeyError("bug"))


def test_a_closed_pipe_is_quiet():
    code = (
        "import sys, stancemoe_command; stancemoe_command.skip_registration();"
        "from stancemoe_hf.cli import evaluate, main;"
        "evaluate.run = lambda args: print('x' * 1_000_000); sys.exit(main(['evaluate', 'm', 'd']))"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
