"""`python -m zarrow`."""

import sys

from zarrow._cli import main

if __name__ == "__main__":
    sys.exit(main())
