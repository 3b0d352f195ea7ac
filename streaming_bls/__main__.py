"""`python -m streaming_bls` is the command `streaming-bls`."""

import sys

from streaming_bls.cli import main

if __name__ == "__main__":
    sys.exit(main())
