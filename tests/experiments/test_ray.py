"""One comparison on a real Ray cluster, inside a network namespace that has nothing but loopback."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

import rlgui

# With its dashboard and usage statistics off, Ray still starts a server that asks which cloud it is in.
# No option turns that off, so the cluster starts without that server.
CLUSTER = """
import fcntl, socket, struct, subprocess, sys, tempfile

assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
with socket.socket() as any_socket:
    fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 1))  # bring loopback up

import ray
from ray._private.node import Node

assert callable(Node.start_api_server)
Node.start_api_server = lambda *_, **__: None
with tempfile.TemporaryDirectory(dir="/tmp") as directory:  # its sockets need a short path
    cluster = ray.init(
        "local", num_cpus=1, num_gpus=0, resources={"TPU": 0}, include_dashboard=False,
        object_store_memory=80_000_000, _temp_dir=directory, log_to_driver=False,
    )
    try:
        address = cluster.address_info["gcs_address"]
        assert address.startswith("127.0.0.1:")
        command = [sys.executable, "-m", "rlgui", *sys.argv[1:], "--ray", address]
        subprocess.run(command, check=True, timeout=240)
    finally:
        ray.shutdown()
"""
PLUGIN = """
import sys
import rlgui
from rlgui.algorithms.bandits.ucb import UCB

class Remote(UCB):
    def get_metrics(self):
        return {"regret": self.regrets[0]} if sys.argv[0].endswith("default_worker.py") else {}

rlgui.register_algorithm("remote", Remote)
"""
UNSHARE_COMMAND = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


def test_ray_results_equal_local_results(tmp_path):
    if (
        not (find_spec("ray") and shutil.which("unshare"))
        or subprocess.run([*UNSHARE_COMMAND, "true"]).returncode
    ):
        pytest.skip("it needs Ray, and a network namespace to keep it in")
    (tmp_path / "remote.py").write_text(PLUGIN)
    line = "compare testbed --algorithm remote --plugin remote.py --seeds 3 --steps 200 --json"
    environment = {key: value for key, value in os.environ.items() if not key.startswith("RAY_")}
    environment |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # loopback only
    command = [*UNSHARE_COMMAND, sys.executable, "-c", CLUSTER, *line.split()]
    process = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=400
    )
    assert process.returncode == 0, process.stderr
    (remote,) = json.loads(process.stdout)["results"]
    (local,) = rlgui.compare("testbed", "ucb", seeds=3, steps=200, jobs=1).summary()["results"]
    assert (remote["returns"], remote["regret"]) == (local["returns"], local["regret"])
