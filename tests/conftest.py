import pytest

from support.cloud_guard import guarded_environment


@pytest.fixture(scope="session", autouse=True)
def _cloud_guard(tmp_path_factory):
    """No test, and no process that a test starts, may reach a real metadata address."""
    with guarded_environment(tmp_path_factory.mktemp("no-credentials")):
        yield
