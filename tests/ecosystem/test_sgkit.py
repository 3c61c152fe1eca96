"""VCF Zarr through xarray keeps its integers and alleles, so that sgkit takes it."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr

import zarrow

ROOT = Path(__file__).parents[2]
STORES = [Path(zarrow.example("cohort.vcz.zip")), *sorted(ROOT.glob("tests/vcf/data/*.vcz.zip"))]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("path", [p for p in STORES if "empty" not in p.name], ids=lambda p: p.name)
def test_every_field_is_as_stored(path):
    dataset = xr.open_dataset(path, engine="zarrow")
    arrays = dict(zarr.open_group(zarr.storage.ZipStore(path), mode="r").arrays())
    assert dataset.variables.keys() == arrays.keys()
    for name, array in arrays.items():
        ours, stored = dataset[name].values, array[...]
        assert ours.shape == stored.shape
        if stored.dtype.kind == "T":
            assert (ours.dtype, ours.tolist()) == (object, stored.tolist())
        else:
            # Bytes, since missing and fill are NaNs that differ only in their payloads.
            dtype = bool if array.attrs.get("dtype") == "bool" else stored.dtype
            assert (ours.dtype, ours.tobytes()) == (dtype, stored.tobytes())


def test_a_fill_value_of_zero_does_not_hide_the_reference_allele(tmp_path):
    genotypes = np.array([[[0, 1], [-1, 0]]], "int8")
    zarr.create_group(tmp_path, zarr_format=2, attributes={"vcf_zarr_version": "0.2"}).create_array(
        "call_genotype",
        data=genotypes,
        fill_value=0,
        attributes={"_ARRAY_DIMENSIONS": ["variants", "samples", "ploidy"]},
    )
    found = xr.open_dataset(tmp_path, engine="zarrow").call_genotype.values
    np.testing.assert_array_equal(found, genotypes, strict=True)


IN_SGKIT = """
import sys
import numpy as np, sgkit, xarray as xr, zarrow

for path in sys.argv[1:]:
    dataset = xr.open_dataset(path, engine="zarrow", chunks={})
    cohort = zarrow.ZarrVcf.open(path)
    counts = sgkit.count_variant_alleles(dataset).variant_allele_count
    np.testing.assert_array_equal(counts, cohort.allele_counts())
    blocks = zarrow.open(path)["call_genotype"].to_dask("1kB")
    copy = zarrow.as_zarr(blocks, "copy", overwrite=True)
    np.testing.assert_array_equal(copy[:], cohort.genotypes())
    sgkit.variables.validate(dataset, "variant_allele", "variant_position", "sample_id")
    assert dataset.variant_allele.values.astype(str).tolist() == cohort.variant_allele().tolist()
    assert cohort.samples[0] in repr(sgkit.display_genotypes(dataset))

    # sgkit's statistics assume that every call has the full ploidy.
    full = (cohort.genotypes() != -2).all(axis=(1, 2))
    dataset, cohort = dataset.isel(variants=full), cohort.select(variants=full)
    for axis in ("variant", "sample"):
        theirs, ours = getattr(sgkit, f"{axis}_stats")(dataset), getattr(cohort, f"{axis}_stats")()
        for name in ("n_called", "n_hom_ref", "n_het", "n_hom_alt"):
            np.testing.assert_array_equal(theirs[f"{axis}_{name}"], ours[name])
    print(path)
"""


@pytest.mark.full
def test_sgkit_agrees_with_our_statistics(tmp_path):
    """This also runs the oldest xarray and Dask that we support, which sgkit pins."""
    paths = [str(STORES[0]), str(ROOT / "tests/vcf/data/v0.5-zarr3.vcz.zip")]
    python = ROOT / ".venv-sgkit/bin/python"
    done = subprocess.run(
        [python, "-c", IN_SGKIT, *paths], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == paths
