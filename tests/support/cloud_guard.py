"""Keeps cloud clients away from real credentials and from the instance-metadata address."""

import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

CLOUD_PREFIXES = ("AWS_", "AZURE_", "GOOGLE_", "GCE_", "GCS_", "CLOUDSDK_", "IDENTITY_", "MSI_")
CLOUD_NAMES = ("SERVICE_ACCOUNT", "STORAGE_EMULATOR_HOST", "AZURITE_BLOB_STORAGE_URL")
PROXY_NAMES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


class _NothingHere(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(404)

    do_PUT = do_POST = do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


def metadata_variables(host):
    """The variables that send every provider's metadata requests to `host`."""
    return {
        "AWS_METADATA_ENDPOINT": f"http://{host}",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://{host}",
        "IDENTITY_ENDPOINT": f"http://{host}/metadata/identity/oauth2/token",
        "GCE_METADATA_HOST": host,
        "GCE_METADATA_IP": host,
    }


@contextmanager
def guarded_environment(folder):
    """Clear the cloud variables, and point metadata requests at a loopback server.

    This changes `os.environ`, so subprocesses inherit it. `folder` is an empty directory.
    """
    server = ThreadingHTTPServer(("127.0.0.1", 0), _NothingHere)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.upper().startswith(CLOUD_PREFIXES) or name.upper() in CLOUD_NAMES + PROXY_NAMES:
                patch.delenv(name)
        variables = metadata_variables(f"127.0.0.1:{server.server_port}") | {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(folder / "config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(folder / "credentials"),
            "CLOUDSDK_CONFIG": str(folder),
        }
        for name, value in variables.items():
            patch.setenv(name, value)
        try:
            yield
        finally:
            server.shutdown()
            server.server_close()
