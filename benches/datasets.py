"""The benchmark's data, all seeded, and written by zarr-python or bio2zarr.

Run in the peers' environment as `python -m benches.datasets FOLDER NAME...`.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import msprime
import numcodecs
import numpy as np
import zarr
from bio2zarr import tskit as tskit2zarr
from zarr.codecs import BloscCodec, GzipCodec, ZstdCodec

Array = np.ndarray[Any, Any]
ZSTD = ZstdCodec(level=3)


def smooth(shape: tuple[int, ...], dtype: str) -> Array:
    """Return a sum of slow waves, one along each axis, with a little noise."""
    rng = np.random.default_rng(1)
    waves = [
        1000 + 900 * np.sin(axis.astype("float32") / (60 + 25 * number))
        for number, axis in enumerate(np.ogrid[tuple(slice(size) for size in shape)])
    ]
    across = sum(waves[1:])
    values = np.empty(shape, dtype)
    for plane, level in zip(values, waves[0], strict=True):
        plane[...] = level + across + 4 * rng.random(shape[1:], dtype="float32")
    return values


@cache
def cube() -> Array:
    """Return the 512 MiB volume that several data sets hold."""
    return smooth((512, 512, 1024), "uint16")


def image() -> Array:
    """Return a 64 MiB plane of floats."""
    return smooth((4096, 4096), "float32")


def identifiers() -> Array:
    """Return two million strings like dbSNP's IDs."""
    numbers = np.random.default_rng(2).integers(1, 10**9, 2_000_000)
    return np.strings.add("rs", numbers.astype(np.dtypes.StringDType()))


def write_array(values: Callable[[], Array], path: Path, repeat: int = 1, **layout: Any) -> None:
    """Store `values`, `repeat` times over along the first axis."""
    data = values()
    shape = (len(data) * repeat, *data.shape[1:])
    array = zarr.create_array(path, shape=shape, dtype=data.dtype, **layout)
    for start in range(0, shape[0], len(data)):
        array[start : start + len(data)] = data


def write_cohort(path: Path) -> None:
    """Simulate 20,000 diploid samples at about 20,000 sites, and convert with the defaults."""
    ancestry = msprime.sim_ancestry(
        20_000,
        population_size=10_000,
        sequence_length=3_600_000,
        recombination_rate=1e-8,
        random_seed=1,
    )
    tskit2zarr.convert(msprime.sim_mutations(ancestry, rate=1.25e-8, random_seed=1), path)


def derive_cohort(
    path: Path,
    *,
    samples: int | None = None,
    chunks: tuple[int, ...] = (1000, 10_000, 2),
    shards: tuple[int, ...] | None = None,
    missing: float = 0,
    repeat: int = 1,
) -> None:
    """Store the cohort again with another width, layout, share of missing calls or length."""
    source: Any = zarr.open_group(ensure(path.parent, "cohort"), mode="r")
    target = zarr.create_group(path, zarr_format=3 if shards else 2, attributes=dict(source.attrs))

    def create(name: str, shape: tuple[int, ...], **layout: Any) -> Any:
        like = source[name]
        dimensions = like.attrs["_ARRAY_DIMENSIONS"]
        if shards:
            layout["dimension_names"] = dimensions
        else:
            layout["attributes"] = {"_ARRAY_DIMENSIONS": dimensions}
            layout["compressors"] = like.compressors
        return target.create_array(name, shape=shape, dtype=like.dtype, **layout)

    for name in ("contig_id", "sample_id", "variant_contig", "variant_position", "variant_allele"):
        values = source[name][:]
        if name == "sample_id":
            values = values[:samples]
        elif name.startswith("variant_"):
            step = values[-1] if name == "variant_position" else np.zeros((), values.dtype)
            copies = [values]
            while len(copies) < repeat:
                copies.append(copies[-1] + step)
            values = np.concatenate(copies)
        create(name, values.shape, chunks=(chunks[0], *values.shape[1:]))[:] = values

    genotypes = source["call_genotype"][:, :samples]
    if missing:
        rng = np.random.default_rng(3)
        for row in genotypes:
            row[rng.random(len(row)) < missing] = -1
    array = create(
        "call_genotype",
        (len(genotypes) * repeat, *genotypes.shape[1:]),
        chunks=chunks,
        shards=shards,
        compressors=BloscCodec(cname="zstd", clevel=7, shuffle="bitshuffle"),
        config={"write_empty_chunks": True},
    )
    for start in range(0, array.shape[0], len(genotypes)):
        array[start : start + len(genotypes)] = genotypes


def write_plink(path: Path) -> None:
    """Store the cohort in plink2's own format, with all of a site's ALT alleles as one."""
    source: Any = zarr.open_group(ensure(path.parent, "cohort"), mode="r")
    genotypes = source["call_genotype"]
    path.mkdir()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        bed = Path(folder, "cohort.bed")
        bed.with_suffix(".fam").write_text(
            "".join(f"0 {name} 0 0 0 -9\n" for name in source["sample_id"][:])
        )
        bed.with_suffix(".bim").write_text(
            "".join(f"1 v{at} 0 {at} C A\n" for at in source["variant_position"][:])
        )
        code_by_alt_count = np.array([0b11, 0b10, 0b00], "uint8")
        with bed.open("wb") as file:
            file.write(b"\x6c\x1b\x01")
            for start in range(0, genotypes.shape[0], genotypes.chunks[0]):
                alt = (genotypes[start : start + genotypes.chunks[0]] > 0).view("uint8")
                codes = code_by_alt_count[alt[..., 0] + alt[..., 1]].reshape(-1, 4).T
                file.write(codes[0] | codes[1] << 2 | codes[2] << 4 | codes[3] << 6)
        convert = ["plink2", "--silent", "--bfile", str(bed.with_suffix("")), "--make-pgen"]
        subprocess.run([*convert, "--out", str(path / "cohort")], check=True)


WRITERS: dict[str, Callable[[Path], None]] = {
    "cohort": write_cohort,
    "messy": partial(derive_cohort, missing=0.01),
    "cube-raw": partial(write_array, cube, chunks=(256,) * 3, compressors=None),
    "cube-zstd": partial(write_array, cube, chunks=(256,) * 3, compressors=ZSTD),
    "cube-shard": partial(write_array, cube, chunks=(64,) * 3, shards=(256,) * 3, compressors=ZSTD),
    "tiles": partial(write_array, image, chunks=(64, 64), compressors=ZSTD),
    "gzip": partial(write_array, image, chunks=(512, 512), compressors=GzipCodec(level=5)),
    "strings": partial(write_array, identifiers, chunks=(10_000,), compressors=ZSTD),
    "plink": write_plink,
    # Neither rows nor blocks start on a byte of the bit planes.
    "cohort-odd": partial(derive_cohort, samples=7777, chunks=(1000, 7777, 2)),
    "cohort-tall": partial(derive_cohort, chunks=(10_000, 1000, 2)),
    "cohort-shard": partial(derive_cohort, chunks=(500, 4000, 2), shards=(5000, 20_000, 2)),
    "ragged": partial(write_array, cube, chunks=(100, 90, 110), compressors=ZSTD),
    # Two years of a daily global field, with the codec that zarr-python 2 used by default.
    "climate": partial(
        write_array,
        partial(smooth, (730, 181, 360), "float32"),
        chunks=(73, 46, 90),
        compressors=numcodecs.Blosc("lz4", 5, numcodecs.Blosc.SHUFFLE),
        zarr_format=2,
    ),
    "line": partial(
        write_array,
        lambda: np.random.default_rng(4).integers(0, 1000, 30_000_001).cumsum(),
        chunks=(250_000,),
        compressors=ZSTD,
    ),
    "cohort-x10": partial(derive_cohort, repeat=10),
    "cube-x10": partial(write_array, cube, repeat=10, chunks=(256,) * 3, compressors=ZSTD),
}


def ensure(folder: Path, name: str) -> Path:
    """Return the path of a data set, writing it first if it isn't there."""
    path = folder / name
    if not path.exists():
        print(f"writing {path}", file=sys.stderr, flush=True)
        # The rename keeps an interrupted run from leaving something that looks complete.
        unfinished = folder / f"{name}.unfinished"
        shutil.rmtree(unfinished, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        WRITERS[name](unfinished)
        unfinished.rename(path)
    return path


if __name__ == "__main__":
    for wanted in sys.argv[2:]:
        ensure(Path(sys.argv[1]), wanted)
