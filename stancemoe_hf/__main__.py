"""`python -m stancemoe_hf`, which is also how `accelerate launch -m stancemoe_hf` starts a command."""

from .cli import main

if __name__ == "__main__":
    raise SystemExit(main())
