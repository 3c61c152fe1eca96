"""Choosing samples by ID, by position or from a file."""

import os
from collections import Counter
from collections.abc import Mapping

import numpy as np

from zarrow.vcf._cohort import AMBIGUOUS, Cohort
from zarrow.vcf._files import names_a_file, read_text
from zarrow.vcf._indexes import Index, Selector, compact, expand, resolve, take, to_array
from zarrow.vcf._messages import name_some

Samples = Selector | str | os.PathLike[str]


def choose(cohort: Cohort, current: Index, wanted: Samples) -> Index:
    """Return the cohort's positions of the samples `wanted`, which must be among `current`."""
    if isinstance(wanted, slice | int):
        return take(current, resolve(wanted, len(current), "sample"))
    if isinstance(wanted, str | os.PathLike):
        ids, exclude = _parse(wanted, cohort.sample_positions)
    else:
        values = to_array(wanted)
        if values.dtype.kind not in "UST" or values.ndim != 1:
            return take(current, resolve(values, len(current), "sample"))
        ids = [i.decode() if isinstance(i, bytes) else i for i in values.tolist()]
        ids, exclude = _strip_carets(ids, cohort.sample_positions)

    known = cohort.sample_positions
    positions = np.array([known.get(name, -1) for name in ids], np.int64)
    if shared := [name for name in ids if known.get(name) == AMBIGUOUS]:
        raise ValueError(f"several samples have the ID {name_some(shared)}: choose by position")
    if unknown := [name for name in ids if name not in known]:
        raise ValueError(f"unknown samples: {name_some(unknown)}")
    if repeated := [name for name, count in Counter(ids).items() if count > 1]:
        raise ValueError(f"samples given more than once: {name_some(repeated)}")
    marks = np.zeros(len(cohort.samples), bool)
    marks[expand(current)] = True
    if left_out := [ids[i] for i in np.flatnonzero(~marks[positions])]:
        raise ValueError(f"samples left out by an earlier selection: {name_some(left_out)}")
    if not exclude:
        return compact(positions)
    marks[positions] = False
    return compact(expand(current)[marks[expand(current)]])


def _parse(wanted: str | os.PathLike[str], known: Mapping[str, int]) -> tuple[list[str], bool]:
    text = os.fspath(wanted)
    is_path = not isinstance(wanted, str)
    if not is_path and text in known:
        return [text], False
    exclude = text.startswith("^")
    text = text.removeprefix("^")
    if not is_path and text in known:
        return [text], exclude
    ids = [name.strip() for name in text.split(",") if name.strip()]
    if is_path or (not (ids and ids[0] in known) and names_a_file(text)):
        return _read_ids(text, known), exclude
    if not ids:
        raise ValueError("the list of samples is empty")
    return ids, exclude


def _strip_carets(ids: list[str], known: Mapping[str, int]) -> tuple[list[str], bool]:
    """A list excludes if its first ID has a `^`, as in bcftools. The others may have one too."""
    carets = [name.startswith("^") and name not in known for name in ids]
    if not any(carets):
        return ids, False
    if not carets[0]:
        raise ValueError("samples can't be both chosen and excluded (^) in one list")
    return [name[1:] if caret else name for name, caret in zip(ids, carets, strict=True)], True


def _read_ids(path: str, known: Mapping[str, int]) -> list[str]:
    ids = []
    for number, raw in enumerate(read_text(path, "sample").splitlines(), 1):
        line = raw if raw in known else raw.lstrip("\ufeff").strip()
        if line in known:
            ids.append(line)
            continue
        # bcftools allows further columns, such as sex or ploidy.
        fields = [field.strip().strip('"') for field in line.split("\t" if "\t" in line else None)]
        if line.strip('"') in known:
            ids.append(line.strip('"'))
        elif not fields or (
            fields[0] not in known and (line.startswith("#") or fields[0] in ("track", "browser"))
        ):
            continue
        elif len(fields) > 1 and fields[1] in known and fields[1] not in (fields[0], "1", "2"):
            raise ValueError(
                f"'{path}', line {number}: {line!r} has a sample ID in its second column; "
                "put one ID at the start of each line"
            )
        else:
            ids.append(fields[0] if fields[0] in known else line)
    return ids
