"""`accelerate launch train.py DATA --output DIR`: the same code and options as `stancemoe train`."""

import sys

if __name__ == "__main__":
    sys.argv[:1] = ["stancemoe", "train"]  # before the import, which leaves torch for later under this name
    from stancemoe_hf.cli import main

    sys.exit(main())
