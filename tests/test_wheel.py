import shutil
import subprocess
import sys
import zipfile

from tests.encoders import ROOT


def test_the_wheel_holds_every_file_of_the_package_and_nothing_else(tmp_path):
    shutil.copytree(ROOT / "stancemoe_hf", tmp_path / "stancemoe_hf", ignore=shutil.ignore_patterns("__pycache__"))
    expected = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file()}
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE", "train.py", "stancemoe_command.py"):
        shutil.copy(ROOT / name, tmp_path)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected | {"stancemoe_command.py"}
