"""Sweeps on nodes that `ray start` starts, in a network namespace that has only loopback."""

import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from helpers import EXAMPLES, ROOT, TINY, artifacts, finish, runs, start_sweep, stored, sweep, wait_for, write

RAY = Path(sys.executable).with_name("ray")
HEAD = "127.0.0.1:6379"
GRID = [
    *TINY,
    "documents=600",
    "length=200",
    "epsilon=0.1,0.4,0.7",
    "seed=0,1",
    "edit=none,insert",
    "per_document=false",
    "estimator=[opt]",
]
# It reads a file beside a module that it imports. It fails if it runs from the driver's own folder.
FROM_A_TABLE = {
    "myconf/estimator/table.yaml": "table: {_target_: from_table.Table}",
    "myconf/from_table.py": """
import reading, wmprop
class Table(wmprop.Estimator):
    def estimate(self, pivots, reference):
        assert "runtime_resources" in __file__
        return wmprop.Estimate(reading.ANSWER)
""",
    "myconf/reading.py": "import pathlib; ANSWER = float(pathlib.Path(__file__).with_name('table.txt').read_text())",
    "myconf/table.txt": "0.125",
}
LOOPBACK_UP = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x49))
print("up", flush=True)
sys.stdin.read()
"""


class Network:
    def __init__(self):
        if not shutil.which("unshare") or subprocess.run(["unshare", "-rn", "true"], capture_output=True).returncode:
            pytest.skip("network namespaces are not allowed here")
        self.holder = subprocess.Popen(
            ["unshare", "-rn", sys.executable, "-c", LOOPBACK_UP], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.holder.stdout.readline()
        self.enter = ["nsenter", "-t", str(self.holder.pid), "-U", "-n", "--preserve-credentials"]
        self.folder = Path(tempfile.mkdtemp(prefix="ray"))
        self.env = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "HF_HUB_OFFLINE": "1",
        }
        # The nodes must get the project from the driver: their own copies fail on import.
        for package in ("wmprop", "sweeps"):
            (self.folder / "site" / package).mkdir(parents=True)
            (self.folder / "site" / package / "__init__.py").write_text("raise ImportError('the code was not shipped')")
        self.nodes = {}

    def packets_for_outside(self):
        names, values = (
            line.split() for line in Path(f"/proc/{self.holder.pid}/net/snmp").read_text().splitlines()[:2]
        )
        return int(values[names.index("OutNoRoutes")])

    def start(self, name, *options):
        ports = 20_000 + 1000 * len(list(self.folder.glob("*.log")))
        log = self.folder / f"{name}{ports}.log"
        command = [
            *self.enter,
            RAY,
            "start",
            "--block",
            "--node-ip-address=127.0.0.1",
            "--object-store-memory=200000000",
            *options,
        ]
        command += [
            f"--temp-dir={self.folder}/{ports}",  # as on separate machines, nodes share no files
            f"--min-worker-port={ports}",
            f"--max-worker-port={ports + 900}",
            f"--dashboard-agent-listen-port={ports + 901}",
        ]
        env = (
            os.environ
            | self.env
            | {"PYTHONPATH": str(self.folder / "site"), "PYTHONUNBUFFERED": "1", "RAY_health_check_period_ms": "1000"}
        )
        with log.open("w") as output:
            self.nodes[name] = subprocess.Popen(
                command, cwd=self.folder, env=env, stdout=output, stderr=output, start_new_session=True
            )
        wait_for(lambda: "Ray runtime started" in log.read_text() or self.nodes[name].poll() is not None)
        assert self.nodes[name].poll() is None, log.read_text()

    def processes(self, name):
        return [node := psutil.Process(self.nodes[name].pid), *node.children(recursive=True)]

    def node_id(self, name):
        lines = (" ".join(process.cmdline()) for process in self.processes(name) if process.name() == "raylet")
        return re.search(r"--node_id=(\w{8})", next(lines))[1]

    def kill(self, name):
        for process in self.processes(name) if self.nodes[name].poll() is None else []:
            with suppress(psutil.Error):
                process.kill()
        self.nodes.pop(name).wait()

    def close(self):
        for name in list(self.nodes):
            self.kill(name)
        self.holder.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def options(self):
        return {"prefix": self.enter, "env": self.env}


@pytest.fixture(scope="module")
def network():
    network = Network()
    yield network
    network.close()


@pytest.fixture(scope="module")
def one_machine(network, tmp_path_factory):
    folder = tmp_path_factory.mktemp("one")
    sweep(folder, *GRID, prefix=network.enter)
    return (artifacts(folder) / "results.csv").read_text(), network.packets_for_outside()


@pytest.fixture(scope="module")
def cluster(network, one_machine):
    network.start("head", "--head", "--num-cpus=0")
    network.start("cpu", f"--address={HEAD}", "--num-cpus=1")
    return network


@pytest.fixture
def with_gpu(cluster):
    if "gpu" not in cluster.nodes:
        cluster.start("gpu", f"--address={HEAD}", "--num-cpus=1", "--num-gpus=1")
    return cluster


def nodes_of(folder, kind):
    return {node.split("/")[-1] for run in runs(folder)[1] for node in run.data.tags[f"ran_on/{kind}"].split(",")}


def test_a_local_sweep_sends_nothing_outside(one_machine):
    assert one_machine[1] == 0


def test_a_gpu_that_never_comes_is_an_error(cluster, tmp_path):
    output = sweep(
        tmp_path,
        *GRID,
        f"cluster.address={HEAD}",
        "cluster.gpus=2",
        "cluster.wait_seconds=1",
        code=1,
        **cluster.options,
    )
    assert "a node with 2 free GPU, and none came" in output


def test_a_gpu_node_that_joins_late_generates_and_the_cpu_node_estimates(cluster, one_machine, tmp_path):
    process = start_sweep(tmp_path, *GRID, f"cluster.address={HEAD}", "cluster.gpus=0.5", **cluster.options)
    assert any("Waiting for a node with 0.5 free GPU" in line for line in process.stdout)
    cluster.start("gpu", f"--address={HEAD}", "--num-cpus=1", "--num-gpus=1")
    finish(process)
    assert (artifacts(tmp_path) / "results.csv").read_text() == one_machine[0]
    assert nodes_of(tmp_path, "generate") == {cluster.node_id("gpu")}
    assert nodes_of(tmp_path, "estimate") == {cluster.node_id("cpu")}


def test_the_ray_client(with_gpu, one_machine, tmp_path):
    sweep(tmp_path, *GRID, prefix=with_gpu.enter, env=with_gpu.env | {"RAY_ADDRESS": "ray://127.0.0.1:10001"})
    assert (artifacts(tmp_path) / "results.csv").read_text() == one_machine[0]
    assert nodes_of(tmp_path, "generate") == {with_gpu.node_id("gpu")}


def submit(cluster, *arguments):
    job = [RAY, "job", "submit", "--address=http://127.0.0.1:8265", f"--working-dir={ROOT}", "--"]
    command = [*cluster.enter, *job, sys.executable, "sweep.py", *arguments]
    return subprocess.run(command, env=os.environ | cluster.env, capture_output=True, text=True, timeout=240)


def assert_own_code_ran(folder, cluster):
    found = runs(folder)[1][0].data.metrics
    assert found["mine/abs_error"] < 0.1
    assert found["table/estimate"] == 0.125
    assert nodes_of(folder, "generate") == {cluster.node_id("gpu")}


@pytest.fixture
def own_code(tmp_path):
    """The arguments of a sweep with a user's scheme, edit and estimators."""
    shutil.copytree(EXAMPLES / "myconf", tmp_path / "myconf")
    shutil.copy(EXAMPLES / "my_module.py", tmp_path / "myconf")
    write(FROM_A_TABLE, tmp_path)
    return [*TINY, "length=200", "-cd", f"{tmp_path}/myconf", "method=lazy", "edit=swap", "estimator=[mine,table]"]


def test_a_users_code_and_data_reach_the_workers_through_the_ray_client(with_gpu, own_code, tmp_path):
    sweep(tmp_path, *own_code, "cluster.address=ray://127.0.0.1:10001", **with_gpu.options)
    assert_own_code_ran(tmp_path, with_gpu)


def test_a_submitted_job_takes_a_users_code_and_never_writes_into_its_temporary_folder(with_gpu, own_code, tmp_path):
    assert "set tracking.uri to a place that lasts" in submit(with_gpu, *own_code).stdout
    job = submit(with_gpu, *own_code, f"cache_dir={tmp_path}/cache", f"tracking.uri=sqlite:///{tmp_path}/mlflow.db")
    assert job.returncode == 0, job.stdout + job.stderr
    assert_own_code_ran(tmp_path, with_gpu)


def test_an_actor_and_then_its_whole_node_are_killed(with_gpu, one_machine, tmp_path):
    process = start_sweep(tmp_path, *GRID, f"cluster.address={HEAD}", **with_gpu.options)
    wait_for(lambda: stored(tmp_path, "generate"))
    (actor,) = (one for one in with_gpu.processes("gpu") if "Generator" in " ".join(one.cmdline()))
    actor.send_signal(signal.SIGKILL)
    assert any("Lost a worker" in line for line in process.stdout)
    with_gpu.kill("gpu")
    finish(process)
    assert (artifacts(tmp_path) / "results.csv").read_text() == one_machine[0]
    assert with_gpu.node_id("cpu") in nodes_of(tmp_path, "generate")
