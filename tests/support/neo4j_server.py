"""A real Neo4j Community server from its Maven Central jars, on loopback, with authentication and a 512 MB heap."""

import fcntl
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import neo4j

VERSION = os.environ.get("NEO4J_TEST_VERSION", "5.26.30")
JARS = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "gdbembed-tests"
POM = """<project><modelVersion>4.0.0</modelVersion><groupId>t</groupId><artifactId>t</artifactId><version>1</version>
<dependencies><dependency><groupId>org.neo4j</groupId><artifactId>neo4j</artifactId><version>{}</version><exclusions>
<!-- Only the bulk importer reads Parquet, and not every mirror has this. -->
<exclusion><groupId>blue.strategic.parquet</groupId><artifactId>*</artifactId></exclusion>
</exclusions></dependency></dependencies></project>"""


class Unavailable(Exception):
    pass


def fetch_jars(version):
    if not (shutil.which("mvn") and shutil.which("java")):
        raise Unavailable("install Maven and Java 25 to run the Neo4j tests, or set NEO4J_TEST_URI")
    JARS.mkdir(parents=True, exist_ok=True)
    with (JARS / "lock").open("w") as lock, tempfile.TemporaryDirectory(dir=JARS) as work:
        fcntl.flock(lock, fcntl.LOCK_EX)  # another test process may be fetching them
        if not (JARS / version).exists():
            Path(work, "pom.xml").write_text(POM.format(version))
            subprocess.run(
                ["mvn", "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=lib"], cwd=work, check=True
            )
            Path(work, "lib").rename(JARS / version)
    return JARS / version


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Neo4jServer:
    def __init__(self, version=VERSION, java_options=(), **settings):
        self.java_options = java_options
        self.old = version.startswith("5.")
        self.jars = fetch_jars(version)
        self.home, address = Path(tempfile.mkdtemp(prefix="neo4j-")), f"127.0.0.1:{free_port()}"
        self.uri, self.auth = f"bolt://{address}", ("neo4j", secrets.token_hex(8))
        self.settings = {
            "server.bolt.enabled": "true",
            "server.bolt.listen_address": address,
            "server.bolt.advertised_address": address,
            "server.http.enabled": "false",
            "dbms.usage_report.enabled": "false",
            "server.memory.pagecache.size": "1g",
            "db.tx_log.preallocate": "false",
            **settings,
        }
        if not self.old:
            self.settings["db.query.default_language"] = "CYPHER_25"
            self.settings |= dict.fromkeys(["dbms.fleet_manager.enabled", "server.fleet_discovery.enabled"], "false")

    def __enter__(self):
        try:
            self.start(("neo4j", "neo4j"))
            with neo4j.GraphDatabase.driver(self.uri, auth=("neo4j", "neo4j")) as driver:
                change = "ALTER CURRENT USER SET PASSWORD FROM 'neo4j' TO $new"
                driver.execute_query(change, new=self.auth[1], database_="system")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.kill()
        shutil.rmtree(self.home)

    def start(self, auth=None):
        (self.home / "neo4j.conf").write_text("".join(f"{key}={value}\n" for key, value in self.settings.items()))
        opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in ("java.nio", "java.io", "sun.nio.ch")]
        main = "org.neo4j.server." + ("CommunityEntryPoint" if self.old else "Neo4jCommunity")
        command = [
            "java",
            "-Xmx512m",
            *self.java_options,
            *opens,
            "-cp",
            f"{self.jars}/*",
            main,
            f"--home-dir={self.home}",
            f"--config-dir={self.home}",
        ]
        with (self.home / "output").open("a") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        deadline = time.monotonic() + 180
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                with neo4j.GraphDatabase.driver(self.uri, auth=auth or self.auth) as driver:
                    driver.verify_authentication()
                    return
            except (neo4j.exceptions.DriverError, neo4j.exceptions.TransientError):
                time.sleep(0.2)
        raise RuntimeError(f"Neo4j did not start:\n{(self.home / 'output').read_text()[-2000:]}")

    def kill(self):
        self.process.kill()
        self.process.wait()
