"""Kerchunk references."""

import json
import math

import fsspec
import pytest

import zarrow
from support import fault_server as fault
from support.backends import write_folder
from zarrow import ZarrStore

DATA = bytes(range(256))


def everything(store):
    return {entry.path: store.read(entry.path) for entry in store.list(recursive=True)}


def version_1(folder):
    return {
        "version": 1,
        "templates": {"u": str(folder), "f": "{{base}}/part{{n}}"},
        "gen": [
            {
                "key": "grid/{{i}}.{{j}}",
                "url": "{{u}}/part{{ j % 2 }}",
                "offset": "{{(i + 1) * 10 - j // 2}}",
                "length": "4",
                "dimensions": {"i": {"start": 1, "stop": 7, "step": 2}, "j": [0, 3]},
            },
            {
                "key": "whole/{{'%03d' % i}}-{{'{:02d}'.format(i)}}-{{'%d'|format(-i) ~ 'x'}}",
                "url": "{{f(base=u, n=i)}}",
                "dimensions": {"i": {"stop": 2}},
            },
        ],
        "refs": {
            "text": "é {{u}}",
            "binary": "base64:AAEC",
            "part": ["{{u}}/part0", 5, 3],
            "called": [f"{{{{f(base='{folder}', n=1)}}}}"],
        },
    }


def test_version_1_agrees_with_fsspec(tmp_path):
    write_folder(tmp_path, {"part0": DATA, "part1": DATA[::-1]})
    document = version_1(tmp_path)
    oracle = fsspec.filesystem("reference", fo=document, simple_templates=False)
    ours = everything(ZarrStore.from_references(document))
    assert len(ours) == 12
    assert ours == {key: oracle.cat(key) for key in oracle.references}


def test_ways_to_give_the_document(tmp_path, serve):
    server = serve(write_folder(tmp_path, {"data": DATA}))
    document = {"a": "text", "b": [f"{server.url}/data", 1, 2], "version": "a key too"}
    text = json.dumps(document)
    path = tmp_path / "refs.json"
    path.write_text("\ufeff" + text, "utf-8")
    sources = [
        document,
        text,
        text.encode(),
        path,
        str(path),
        path.as_uri(),
        f"{server.url}/refs.json",
    ]
    stores = [ZarrStore.from_references(source) for source in sources]
    for store in stores + [ZarrStore.open(source) for source in sources[3:]]:
        assert everything(store) == {"a": b"text", "b": b"\1\2", "version": b"a key too"}
    with pytest.raises(zarrow.NotFoundError):
        ZarrStore.from_references(tmp_path / "absent.json")


def test_inline_objects_and_bytes():
    attributes = {"fill": -math.inf, "name": 'a "NaN"', "big": 2**64 - 1}
    store = ZarrStore.from_references({".zattrs": attributes, "raw": b"\xff\0"})
    assert json.loads(store.read(".zattrs")) == attributes
    assert store.read("raw") == b"\xff\0"


def test_relative_paths(tmp_path, monkeypatch):
    document = json.dumps({"a": ["beside"], "b": ["here"]}).encode()
    write_folder(tmp_path, {"sub/refs.json": document, "sub/beside": b"1", "here": b"2"})
    monkeypatch.chdir(tmp_path)
    store = ZarrStore.from_references("sub/refs.json")
    monkeypatch.chdir("/")
    assert everything(store) == {"a": b"1", "b": b"2"}


@pytest.mark.parametrize("spelling", ["{}", "file://{}", "FILE://{}", "private", "{{{{u}}}}"])
def test_a_remote_document_may_not_name_a_local_file(tmp_path, serve, spelling):
    private = write_folder(tmp_path, {"private": b"mine"}) / "private"
    references = {"a": [spelling.format(private)]}
    document = {"version": 1, "templates": {"u": str(private)}, "refs": references}
    (tmp_path / "refs.json").write_text(json.dumps(document))
    with pytest.raises(zarrow.StoreError, match="may not name a local file"):
        ZarrStore.from_references(f"{serve(tmp_path).url}/refs.json")


def test_a_remote_document_cannot_send_headers_elsewhere(tmp_path, serve):
    home, away = serve(write_folder(tmp_path, {"data": DATA})), serve(tmp_path)
    document = {"a": [f"{home.url}/data"], "b": [f"{away.url}/data"]}
    (tmp_path / "refs.json").write_text(json.dumps(document))
    options = {"headers": {"Authorization": "hush"}}
    everything(ZarrStore.from_references(f"{home.url}/refs.json", storage_options=options))
    assert [request.headers["Authorization"] for request in home.requests] == ["hush"] * 2
    assert [request.headers["Authorization"] for request in away.requests] == [None]


def test_targets_in_a_bucket(bucket_mock):
    write_folder(bucket_mock.folder, {"bucket/a b/data": DATA})
    document = {"a": ["s3://bucket/a b/data", 3, 2], "b": ["gs://bucket/a b/data", 9, 1]}
    options = {"endpoint_url": bucket_mock.url, "anon": True}
    store = ZarrStore.from_references(document, storage_options=options)
    assert everything(store) == {"a": b"\3\4", "b": b"\t"}
    assert store.stats().requests == 2


def test_broken_targets_are_errors_and_never_absent(tmp_path, serve):
    server = serve(write_folder(tmp_path, {"data": DATA}))
    server.on("denied", fault.status(403))
    for place, query in [(tmp_path, ""), (server.url, "?sig=hush")]:
        document = {
            name: [f"{place}/{name}{query}", 250, 10] for name in ("data", "gone", "denied")
        }
        store = ZarrStore.from_references(document, storage_options={"forbidden_is_missing": True})
        with pytest.raises(zarrow.CorruptChunkError, match="shorter"):
            store.read("data", 0, 2)
        for key in ("gone", "denied"):
            with pytest.raises(zarrow.StoreError, match=f"refers to .*{key}") as caught:
                store.read(key)
            assert "hush" not in str(caught.value)


def generator(**fields):
    usual = {"key": "{{i}}", "url": "file", "dimensions": {"i": [0]}}
    return {"version": 1, "gen": [usual | fields]}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('{"a": ', "valid JSON"),
        (b"[]", "object"),
        ({"a": 5}, "'a'.*must be"),
        ({"a": ["file", 1]}, "'a'.*must be"),
        ({"a": ["file", -1, 2]}, "whole numbers"),
        ({"a": ["file", 2**63, 2**63]}, "whole numbers"),
        ({"a": "base64:???"}, "base64"),
        ({"../a": "x"}, "refused"),
        ({"version": 1, "refs": {"a": ["{{typo}}"]}}, "typo"),
        ({"version": 1, "templates": {"u": "{{u}}"}, "refs": {"a": ["{{u}}"]}}, "itself"),
        (generator(offset="1"), "whole numbers"),
        (generator(dimensions={"i": {"stop": 5, "step": 0}}), "step"),
        (generator(dimensions={"i": {"stop": 10**18}}), "max_metadata_bytes"),
        (generator(dimensions={name: {"stop": 1000} for name in "ijkl"}), "max_metadata_bytes"),
    ],
)
def test_broken_documents(document, message):
    with pytest.raises(zarrow.MetadataError, match=message):
        ZarrStore.from_references(document)


@pytest.mark.parametrize("document", [{"version": 2}, generator(key="{{i|upper}}")])
def test_unsupported_documents(document):
    with pytest.raises(zarrow.UnsupportedError):
        ZarrStore.from_references(document)
