"""The XML API of Google Cloud Storage, over a folder whose sub-folders are the buckets.

S3 shares the parts that are used here, so this also stands in for it where a test must script
the server's answers. It checks no signatures.
"""

from datetime import UTC, datetime
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

from support.fault_server import Handler, etag_of, provider_error

PAGE_SIZE = 50


class BucketHandler(Handler):
    def serve(self):
        name, _, key = self.asked.path[1:].partition("/")
        bucket = self.server.folder / name
        if not bucket.is_dir():
            return provider_error(404, "NoSuchBucket")(self)
        if not key:
            return self.list_objects(bucket, dict(parse_qsl(self.asked.query)))
        if self.command == "PUT":
            return self.put_object()
        if not self.file.is_file():
            reason = "NoSuchKey" if self.habits.absent == 404 else "AccessDenied"
            return provider_error(self.habits.absent, reason)(self)
        return self.delete() if self.command == "DELETE" else self.serve_file()

    def put_object(self):
        with self.server.lock:
            if self.headers.get("x-goog-if-generation-match") == "0" and self.file.exists():
                return provider_error(412, "PreconditionFailed")(self)
            self.file.parent.mkdir(parents=True, exist_ok=True)
            return self.put()

    def list_objects(self, bucket, query):
        prefix = query.get("prefix", "")
        found = {}
        for file in bucket.rglob("*"):
            key = file.relative_to(bucket).as_posix()
            if file.is_file() and key.startswith(prefix):
                name, slash, _ = key[len(prefix) :].partition("/")
                found[f"{prefix}{name}/" if slash and "delimiter" in query else key] = file
        keys = sorted(key for key in found if key > query.get("continuation-token", ""))
        parts = [self.describe(key, found[key]) for key in keys[:PAGE_SIZE]]
        parts.sort(key=lambda part: part.startswith("<CommonPrefixes>"))
        if len(keys) > PAGE_SIZE:
            token = escape(keys[PAGE_SIZE - 1])
            parts.append(f"<NextContinuationToken>{token}</NextContinuationToken>")
        self.answer(200, f"<ListBucketResult>{''.join(parts)}</ListBucketResult>".encode())

    def describe(self, key, file):
        if key.endswith("/"):
            return f"<CommonPrefixes><Prefix>{escape(key)}</Prefix></CommonPrefixes>"
        date = datetime.fromtimestamp(file.stat().st_mtime, UTC).isoformat()
        return (
            f"<Contents><Key>{escape(key)}</Key><LastModified>{date}</LastModified>"
            f"<ETag>{etag_of(file.read_bytes())}</ETag><Size>{file.stat().st_size}</Size></Contents>"
        )
