import gc
import json
import os
from contextlib import ExitStack

import pytest
from hypothesis import settings
from typer.testing import CliRunner

import gdbembed

if not os.path.exists("/dev/nvidiactl"):
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when a kernel is defined

SHORT_LIVED = (
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
)  # the optimising compiler costs a test server more than it saves
KEEP_PLANS = {"dbms.cypher.min_replan_interval": "1h"}  # planning is most of its work, and every test has other counts

gc.set_threshold(100_000)  # SymPy and Numba make millions of small objects, beside the many that torch holds
settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Neo4j's tests go first, and so to one worker, whose server then warms up once and plans each query once."""
    items.sort(key=lambda item: "neo4j" not in item.nodeid)


@pytest.fixture(scope="session")
def neo4j_server():
    """The server that the tests started, or None if NEO4J_TEST_URI names one."""
    from tests.support.neo4j_server import Neo4jServer, Unavailable

    with ExitStack() as stack:
        try:
            server = (
                None
                if os.environ.get("NEO4J_TEST_URI")
                else stack.enter_context(Neo4jServer(java_options=SHORT_LIVED, **KEEP_PLANS))
            )
        except Unavailable as reason:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(str(reason))
        yield server


@pytest.fixture(scope="session")
def _neo4j_client(neo4j_server):
    with pytest.MonkeyPatch.context() as patch:
        if neo4j_server:
            patch.setenv("NEO4J_USERNAME", neo4j_server.auth[0])
            patch.setenv("NEO4J_PASSWORD", neo4j_server.auth[1])
        auth = os.environ.get("NEO4J_USERNAME", "neo4j"), os.environ.get("NEO4J_PASSWORD", "")
        from tests.support.stores import Neo4jStore

        store = Neo4jStore(neo4j_server.uri if neo4j_server else os.environ["NEO4J_TEST_URI"], auth)
        with store.driver:
            if store.run("MATCH (n) RETURN 1 LIMIT 1") or store.run("SHOW CONSTRAINTS"):
                pytest.fail("NEO4J_TEST_URI names a server that holds data, which the tests would delete.")
            yield store


@pytest.fixture
def neo4j_store(_neo4j_client):
    yield _neo4j_client
    _neo4j_client.wipe()


@pytest.fixture
def duckdb_store(tmp_path):
    from tests.support.stores import DuckDBStore

    return DuckDBStore(tmp_path / "graph.duckdb")


@pytest.fixture
def kept_open(duckdb_store):
    """For tests that ask often and start no process. Opening a file takes longer than most queries, unless it is open."""
    with duckdb_store.kept_open():
        yield


@pytest.fixture(params=["duckdb", "neo4j"])
def store(request):
    return request.getfixturevalue(f"{request.param}_store")


@pytest.fixture
def db(store):
    with gdbembed.connect(store.address) as opened:
        yield opened


@pytest.fixture
def cli():
    """Run a command, check its exit status, and return its JSON document; or, for a failure or `text`, its output."""
    from gdbembed_cli.app import app
    from gdbembed_cli.main import run  # noqa: F401 (registers the commands)

    def invoke(*arguments, status=0, text=False):
        result = CliRunner().invoke(
            app, [*map(str, arguments), *([] if text or status else ["--json"])], catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result.stderr if status else result.stdout if text else json.loads(result.stdout)

    return invoke


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("GDBEMBED_CHECKPOINTS", str(tmp_path / "checkpoints"))
    monkeypatch.setenv("GDBEMBED_SPILL", str(tmp_path / "spill"))
