"""`python -m zarrow`."""

import sys

from zarrow._cli import program

if __name__ == "__main__":
    sys.exit(program())
