"""Valid but enormous arrays, indexed at their extremes, and VCF stores whose arrays disagree."""

import zarrow
from support.isolated import isolated

INDEXING = """
import json, random

rng = random.Random(0)
EDGES = [0, 1, 2, 3, 2**31, 2**32 + 1, 2**62, 2**63 - 2, 2**63 - 1, 2**63, 2**64, 10**30]

def number():
    return rng.choice(EDGES) * rng.choice([1, 1, -1])

def index():
    bound = lambda: rng.choice([None, number(), number()])
    shape = rng.choice([(2**40,), (2**20, 1), (1, 2**20), (2**20, 1, 1), (0, 2**40)])
    wide, part = np.broadcast_to(0, shape), slice(bound(), bound(), bound())
    return rng.choice([number(), [number(), 0], part, None, ..., wide, True])

answered = 0
for shape in [(2**63 - 1,), (2**31, 2**31), (0, 2**62, 2**62), (3, 2**61)]:
    for chunks in {tuple(1 for _ in shape), tuple(min(max(n, 1), 2**20 + 1) for n in shape)}:
        store = zarrow.ZarrStore.memory()
        document = {"zarr_format": 2, "shape": shape, "chunks": chunks, "dtype": "u1"}
        store.write(".zarray", json.dumps(document | {"fill_value": 7}).encode())
        array = zarrow.open(store)
        lazy = array.lazy()
        for _ in range(150):
            selection = tuple(index() for _ in range(rng.randint(1, len(shape))))
            if sum(isinstance(part, np.ndarray) and part.size == 2**20 for part in selection) == 1:
                continue  # Possible, and slow.
            for target in (array, array.oindex, array.vindex, array.blocks, lazy, lazy.view):
                print(shape, chunks, target, selection, flush=True)
                try:
                    values = target[selection]
                except (IndexError, ValueError, MemoryError, OverflowError):
                    continue
                if not isinstance(values, type(lazy)):
                    assert (values == 7).all()
                    answered += 1
assert answered > 200
"""


def test_no_index_causes_a_panic():
    isolated(INDEXING)


VCF = """
import json

source = zarrow.ZarrStore.open(example)
keys = [entry.path for entry in source.list(recursive=True)]
files = dict(zip(keys, source.read_many(keys)))
documents = {key: json.loads(data) for key, data in files.items() if key.endswith(".zarray")}

def stretched(lengths):
    # Every array that has the dimension agrees on its new length.
    for key, document in documents.items():
        names = json.loads(files[key.replace(".zarray", ".zattrs")])["_ARRAY_DIMENSIONS"]
        shape = [lengths.get(*pair) for pair in zip(names, document["shape"])]
        yield key, document | {"shape": shape}

dimensions = ["variants", "samples", "ploidy", "alleles"]
cases = [dict(stretched({name: 2**40})) for name in dimensions]
cases += [dict(stretched({name: 0})) for name in [*dimensions, "contigs"]]
for name in arrays:
    key = f"{name}/.zarray"
    shape, chunks = documents[key]["shape"], documents[key]["chunks"]
    dtype = "|b1" if documents[key]["dtype"] == "|i1" else "|S4"
    for changes in (
        {"shape": [shape[0] - 1, *shape[1:]]},
        {"shape": [*shape, 1], "chunks": [*chunks, 1]},
        {"shape": [], "chunks": []},
        {"dtype": dtype, "filters": None, "fill_value": None},
    ):
        cases.append({key: documents[key] | changes})

QUERIES = [
    "allele_counts()", "variant_stats()", "sample_stats()", "af_dist()", "dosage()", "genotypes()",
    "select(variants=[1], samples=[1]).variant_stats()", "select(min_dp=5).sample_stats()",
    "select(regions=v.contigs[0] + ':1-9999999').variant_contig()", "variant_allele()",
]
warnings.simplefilter("ignore")
for case in cases:
    store = zarrow.ZarrStore.memory()
    for key, data in files.items():
        store.write(key, json.dumps(case[key]).encode() if key in case else data)
    for query in QUERIES:
        print(str(case)[:300], query, flush=True)
        try:
            v = zarrow.ZarrVcf.open(store)
            # These rightly go on for as long as there are variants.
            endless = query.startswith(("select(r", "select(m", "sample", "af"))
            if v.n_variants < 2**40 or not endless:
                eval(f"v.{query}")
        except zarrow.ZarrowError as error:
            assert type(error) is not zarrow.ZarrowError, error
        except (MemoryError, IndexError, ValueError):
            pass
"""


def test_a_vcf_store_with_odd_shapes_causes_no_crash():
    arrays = ["call_genotype", "call_DP", "variant_position", "variant_contig", "variant_allele"]
    arrays += ["sample_id", "contig_id", "region_index"]
    isolated(VCF, example=zarrow.example("cohort.vcz.zip"), arrays=arrays)
