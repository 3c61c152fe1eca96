"""The manual's examples run, and its links lead somewhere."""

import ast
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUN = "import sys; exec(compile(sys.stdin.buffer.read(), sys.argv[1], 'exec'))"


def blocks(text):
    """Yield (first line's number, code, whether it runs) for each Python block."""
    lines = text.splitlines()
    for number, line in enumerate(lines):
        if line.strip() == "```python":
            end = next(n for n in range(number + 1, len(lines)) if lines[n].strip() == "```")
            excused = re.fullmatch(r"<!-- not run: .+ -->", lines[number - 1].strip())
            yield number + 2, textwrap.dedent("\n".join(lines[number + 1 : end])), not excused


def script(text):
    """Return the blocks that run as one program, each on the lines that it has in the page."""
    lines = []
    for first, code, runs in blocks(text):
        if runs:
            lines += [""] * (first - 1 - len(lines)) + code.splitlines()
    return "\n".join(lines)


def with_examples():
    return [page for page in PAGES if any(blocks(page.read_text(encoding="utf-8")))]


@pytest.mark.parametrize("page", with_examples(), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    for first, code, _ in blocks(text):
        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        compile("\n" * (first - 1) + code, page.name, "exec", flags=flags)
    # A process of its own keeps a page's settings from the other tests.
    done = subprocess.run(
        [sys.executable, "-c", RUN, page],
        input=script(text),
        cwd=tmp_path,
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert done.returncode == 0, done.stderr


def test_blocks_keep_their_lines_and_only_excused_ones_are_left_out():
    page = "a\n```python\nx = 1\n```\n<!-- not run: why -->\n```python\ny\n```\n```python\nz\n```"
    assert script(page).splitlines() == ["", "", "x = 1", "", "", "", "", "", "", "z"]


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
