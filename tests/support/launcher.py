"""Commands in processes of their own, and real `torchrun` jobs on loopback."""

import os
import socket
import subprocess
import sys


def torchrun(ranks, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        ranks,
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        port,
    ]
    return subprocess.Popen(
        [sys.executable, *map(str, [*launch, *arguments])],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}),
    )


def finished(job):
    """The standard output and error of a job that must succeed."""
    output, errors = job.communicate(timeout=900)
    assert job.returncode == 0, errors
    return output, errors


# A command whose write-back announces itself, so that a signal can land inside it. Its lock goes stale sooner too.
COMMAND = """
import gdbembed_neo4j.lease
from gdbembed import Database
from gdbembed_cli.main import run
gdbembed_neo4j.lease.STALE_AFTER, publish = 1.2, Database.publish
Database.publish = lambda *args, **policy: print("writing", flush=True) or publish(*args, **policy)
run()
"""


def start(*arguments, **options):
    return subprocess.Popen(
        [sys.executable, "-c", COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )
