"""Region and sample lists given as files."""

import codecs
import os
import sys

from zarrow.errors import NotFoundError
from zarrow.vcf._messages import warn

_LIST_ENDINGS = (".bed", ".txt", ".tsv", ".tab", ".csv", ".list", ".gz", ".bgz", ".vcf")


def names_a_file(text: str) -> bool:
    """Whether text that isn't a known name should be taken for a path."""
    if text.lower().endswith(_LIST_ENDINGS) or text.startswith(("/", "./", "../", "~")):
        return True
    return os.path.exists(text) and not os.path.isdir(text)


def read_text(path: str, what: str) -> str:
    """Read a file, or standard input for "-", whether it is gzipped, UTF-8 or UTF-16."""
    try:
        if path == "-":
            data = sys.stdin.buffer.read()
        else:
            with open(os.path.expanduser(path), "rb") as file:
                data = file.read()
    except FileNotFoundError:
        raise NotFoundError(f"the {what} file '{path}' does not exist") from None
    if data.startswith(b"\x1f\x8b"):
        import gzip
        import zlib

        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise ValueError(f"the {what} file '{path}' is damaged: {error}") from None
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        cause = f"byte {error.start} is not valid"
    else:
        if not text.strip():
            warn(f"the {what} file '{path}' is empty")
        if "\0" not in text:
            return text
        cause = "it holds zero bytes"
    raise ValueError(f"the {what} file '{path}' isn't UTF-8 text ({cause}): save it as such")
