import pytest

from stancemoe_hf import StanceMoEError
from stancemoe_hf.runtime.overwriting import check_replaceable, remember


def test_only_a_file_that_we_wrote_and_nobody_edited_may_be_replaced(tmp_path):
    path, copy = tmp_path / "sheet.csv", tmp_path / "copy.csv"
    check_replaceable(path, overwrite=False)
    for file in (path, copy):
        file.write_text("text\nours\n")
    remember(path)
    check_replaceable(path, overwrite=False)
    path.write_text("text\nmine\n")
    for file in (path, copy):
        with pytest.raises(StanceMoEError, match="--overwrite"):
            check_replaceable(file, overwrite=False)
        check_replaceable(file, overwrite=True)
