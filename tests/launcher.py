"""Real `torchrun` jobs on loopback."""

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
