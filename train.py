"""`accelerate launch train.py DATA --output DIR`: the same code and options as `stancemoe train`."""

import sys

from stancemoe_command import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
