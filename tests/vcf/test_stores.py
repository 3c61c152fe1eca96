"""Real writers' stores, cohorts of several stores, and things that aren't VCF Zarr."""

import functools
import gzip
import http.server
import pickle
import shutil
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
import zarr

import zarrow
from support.vcf_stores import assert_statistics, random_genotypes, write_store
from zarrow import ZarrVcf

DATA = Path(__file__).parent / "data"
LINES = (DATA / "cohort.vcf").read_text(encoding="utf-8").splitlines()
HEADER, *RECORDS = [line.split("\t") for line in LINES if not line.startswith("##")]
INFO = [dict(item.partition("=")[::2] for item in record[7].split(";")) for record in RECORDS]


def parse_call(cell):
    alleles = cell.partition(":")[0].replace("|", "/").replace(".", "-1").split("/")
    return [*map(int, alleles), -2][:2]


CALLS = np.array([[parse_call(cell) for cell in record[9:]] for record in RECORDS])


@pytest.mark.parametrize("name", ["v0.1-sgkit", "v0.5-zarr3", "v0.5-float16"])
def test_stores_hold_their_vcf(name):
    vcf = ZarrVcf.open(DATA / f"{name}.vcz.zip")
    assert (vcf.version, vcf.n_variants, vcf.samples.tolist()) == (name[1:4], 61, HEADER[9:])
    assert vcf.contigs.tolist() == ["chr1", "chr2", "chrUnused", "chrX"]
    assert vcf.filters.tolist() == ["PASS", "q10", "LowDP", "Unused", "s50"]
    assert {"POS", "INFO/DB", "FORMAT/GT", "FORMAT/GQ"} < set(vcf.fields)
    assert not [field for field in vcf.fields if "mask" in field or "position" in field]
    assert vcf.variant_contig().tolist() == [record[0] for record in RECORDS]
    assert vcf.variant_position().tolist() == [int(record[1]) for record in RECORDS]
    assert vcf.variant("REF").tolist() == [record[3] for record in RECORDS]
    assert vcf.variant("DB").dtype == bool
    assert vcf.variant("DB").tolist() == ["DB" in info for info in INFO]
    assert vcf.variant("IC1", masked=True).tolist() == [info.get("IC1") for info in INFO]
    floats = [None if info.get("IF1", ".") == "." else float(info["IF1"]) for info in INFO]
    # One of them is a real NaN, which isn't missing.
    np.testing.assert_equal(vcf.variant("INFO/IF1", masked=True).tolist(), floats)
    assert vcf.call("DP", masked=True)[0].tolist() == [None, 300, 9, 0, 25, 300, 25]
    assert vcf.call_genotype_phased(variants=slice(2)).tolist() == [[False] * 7, [True] * 7]
    assert vcf.select(regions="chr1:520").variant_index().tolist() == [5, 6, 9]
    sound = [row for row in range(61) if "sgkit" not in name or row not in (48, 53)]
    assert_statistics(vcf.select(variants=sound), CALLS[sound])


def test_af_dist_is_that_of_bcftools():
    bins = ZarrVcf.open(DATA / "v0.5-zarr3.vcz.zip").af_dist()
    assert bins.tolist() == [5, 17, 23, 25, 38, 17, 0, 0, 0, 7]


def test_an_empty_store():
    vcf = ZarrVcf.open(DATA / "v0.5-empty-zarr2.vcz.zip").select(regions="chr1")
    assert_statistics(vcf, np.zeros((0, 7, 1), np.int8))
    assert vcf.to_arrow().num_rows == 0
    assert list(vcf.batches(5)) == []


def test_a_sites_only_store_with_a_wrapped_index():
    vcf = ZarrVcf.open(DATA / "v0.5-index-overflow.vcz.zip")
    assert (vcf.n_samples, vcf.select(regions="chr1:35000").n_variants) == (0, 1)
    for name in ("genotypes", "call_genotype_phased", "allele_counts", "sample_stats", "dosage"):
        with pytest.raises(zarrow.NotFoundError, match="sites-only"):
            getattr(vcf, name)()


def test_optional_arrays_read_as_missing(tmp_path):
    vcf = ZarrVcf.open(write_store(tmp_path, np.zeros((2, 1, 2), np.int8)))
    assert vcf.variant("ID").tolist() == [".", "."]
    assert vcf.variant("QUAL").view(np.uint32).tolist() == [0x7F800001] * 2
    assert vcf.call_genotype_phased().tolist() == [[False], [False]]
    with pytest.raises(KeyError, match=r"no variant field 'DP'; it has CHROM, POS"):
        vcf.variant("DP")


def test_a_server_that_cannot_list(tmp_path):
    class Handler(http.server.SimpleHTTPRequestHandler):
        def list_directory(self, path):
            self.send_error(403)

        def log_message(self, *arguments):
            pass

    with zipfile.ZipFile(DATA / "v0.5-zarr3.vcz.zip") as archive:
        archive.extractall(tmp_path / "c.vcz")
    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/c.vcz"
            twice = ZarrVcf.open([url, url]).select(regions="chr1:520")
            assert twice.variant_index().tolist() == [5, 6, 9, 66, 67, 70]
            vcf = ZarrVcf.open(url)
            narrow = vcf.select(regions="chr1:520")
            assert_statistics(narrow, CALLS[[5, 6, 9]])
            assert narrow.variant("ROW").tolist() == [5, 6, 9]
            with pytest.raises(zarrow.StoreError):
                _ = vcf.fields
            with pytest.warns(UserWarning, match="no INFO fields"):
                assert narrow.to_arrow().shape == (3, 6)
        finally:
            server.shutdown()


@pytest.fixture
def two_stores(tmp_path):
    rng = np.random.default_rng(0)
    diploid, haploid = random_genotypes(rng, 11, 9), random_genotypes(rng, 6, 9, 1, 200)
    write_store(
        tmp_path / "a",
        diploid,
        filter_id=["PASS", "q10"],
        variant_filter=np.tile([False, True], (11, 1)),
        variant_AF=np.full(11, 0x7C01, np.uint16).view(np.float16),
        variant_ONLY=np.arange(11, dtype=np.int8),
    )
    write_store(
        tmp_path / "b",
        haploid,
        variant_allele=np.tile(np.arange(200).astype(str), (6, 1)),
        chunks=(4, 4),
        zarr_format=3,
        contigs=["chrY", "chr1"],
        variant_contig=np.int8([0, 0, 0, 0, 0, 1]),
        filter_id=["q10", "s50"],
        variant_filter=np.tile([True, True], (6, 1)),
        variant_AF=np.full((6, 2), 0.5, np.float32),
    )
    padded = np.pad(haploid, [(0, 0), (0, 0), (0, 1)], constant_values=-2)
    return [tmp_path / "a", tmp_path / "b"], np.concatenate([diploid, padded])


def test_stores_join_as_one_cohort(two_stores):
    paths, calls = two_stores
    vcf = ZarrVcf.open(paths)
    assert (vcf.contigs.tolist(), vcf.filters.tolist()) == (
        ["chr1", "chrY"],
        ["PASS", "q10", "s50"],
    )
    assert_statistics(vcf, calls)
    for rows in ([16, 0, 12, 3, 12], [12, 13], [1]):
        assert_statistics(vcf.select(variants=rows, samples=[8, 1]), calls[rows][:, [8, 1]])
    assert vcf.select(regions="chr1:50-60").variant_index().tolist() == [4, 5, 16]
    edge = vcf.select(variants=[10, 11])
    assert edge.variant_contig().tolist() == ["chr1", "chrY"]
    assert edge.variant("FILTER").tolist() == [[False, True, False], [False, True, True]]
    assert edge.variant("ONLY").tolist() == [10, -1]
    assert edge.variant("AF").view(np.uint32)[0].tolist() == [0x7F800001, 0x7F800002]
    assert edge.variant_allele()[0, 3:6].tolist() == ["3", "", ""]


def test_long_names_survive_reordering(tmp_path):
    def long(kind, count):
        return [f"{kind} with a name of more than fifteen bytes {i}" for i in range(count)]

    ids, contigs, alleles = long("sample", 3), long("contig", 2), long("allele", 4)
    write_store(
        tmp_path,
        np.zeros((2, 4, 2), np.int8),
        contigs=contigs,
        sample_id=["", *ids],
        variant_contig=np.int8([1, 0]),
        variant_allele=np.reshape(alleles, (2, 2)),
    )
    vcf = ZarrVcf.open([tmp_path, tmp_path]).select(variants=[3, 0, 2], samples=[ids[2], ids[0]])
    assert vcf.samples.tolist() == [ids[2], ids[0]]
    assert vcf.variant_contig().tolist() == [contigs[0], contigs[1], contigs[1]]
    assert vcf.variant_allele().tolist() == [alleles[2:], alleles[:2], alleles[:2]]
    assert vcf.to_arrow()["allele"].to_pylist() == vcf.variant_allele().tolist()


def test_stores_with_different_samples(tmp_path):
    calls = np.zeros((1, 2, 2), np.int8)
    paths = [write_store(tmp_path / ids, calls, sample_id=list(ids)) for ids in ("ab", "ba")]
    with pytest.raises(ValueError, match=r"different samples \(sample 0 is 'a' against 'b'\)"):
        ZarrVcf.open(paths)


def test_pickles_are_small_recipes(two_stores):
    paths, calls = two_stores
    vcf = ZarrVcf.open(paths).select(variants=slice(5, 14), samples="S3,S1")
    data = pickle.dumps(vcf)
    assert len(data) < 1500
    assert_statistics(pickle.loads(data), calls[5:14, [3, 1]])
    assert "9 variants, 2 samples" in repr(vcf)
    assert "S3, S1" in vcf._repr_html_()

    shutil.rmtree(paths[0])
    write_store(paths[0], calls[:3])
    with pytest.raises(zarrow.StaleSourceError, match="changed"):
        pickle.loads(data)


def test_the_first_form_of_recipe_keeps_opening():
    from zarrow.vcf._reader import _restore

    groups = [zarrow.open_group(DATA / "v0.5-zarr3.vcz.zip")]
    vcf = _restore(1, groups, [(61, 7)], range(1), np.array([2, 1]), (("call_DP", 10.0),))
    assert vcf.genotypes().tolist() == [[[-1, -1], [0, 1]]]


def test_things_that_are_not_vcf_zarr(tmp_path):
    zarr.create_group(tmp_path / "group").create_array("x", shape=(1,), dtype="i1")
    (tmp_path / "calls.vcf.gz").write_bytes(gzip.compress((DATA / "cohort.vcf").read_bytes()))
    for target, message in (
        (tmp_path / "group", "not VCF Zarr.*zarrow.open"),
        (tmp_path / "group/x", "single Zarr array"),
        (tmp_path / "calls.vcf.gz", "vcf2zarr convert"),
        (DATA / "cohort.vcf", "vcf2zarr convert"),
    ):
        with pytest.raises(zarrow.MetadataError, match=message):
            ZarrVcf.open(target)
    with pytest.raises(FileNotFoundError, match=r"absent\.vcz"):
        ZarrVcf.open(tmp_path / "absent.vcz")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"sample_id": ["a"]}, "call_genotype.*1 samples"),
        ({"variant_contig": np.int8([0, -1])}, "variant_contig.*holds -1"),
        ({"variant_contig": np.int8([0])}, "variant_contig.*2 variants"),
        ({"variant_contig": None}, "needs a variant_contig"),
        ({"call_genotype": np.zeros((2, 2, 2))}, "call_genotype.*float64"),
    ],
)
def test_arrays_that_contradict_each_other(tmp_path, arrays, message):
    write_store(tmp_path, np.zeros((2, 2, 2), np.int8), **arrays)
    with pytest.raises(zarrow.MetadataError, match=message):
        ZarrVcf.open(tmp_path).variant_stats()
