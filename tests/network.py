"""Machines for the tests: a network namespace that has only loopback, and nodes that `ray start` starts in it."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import servers
from helpers import recipe, wait_for, write

# Not 127.0.0.1, which servers answer to even if they are closed to other machines.
PLACES = {"HEAD": "127.0.0.2", "TRACKER": "127.0.0.3"}
HEAD, HUB_PORT = "127.0.0.2:6379", 7000
LOOPBACK_UP = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x49))
print("up", flush=True)
sys.stdin.read()
"""
ANOTHER_JOB = """
import ray, sys
ray.init(sys.argv[1])
ray.get(ray.util.placement_group([{"CPU": int(sys.argv[3]), sys.argv[2]: 1}]).ready())
print("holding")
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
        self.folder, self.nodes, self.servers = Path(tempfile.mkdtemp(prefix="ray")), {}, ExitStack()
        # The nodes must get the project from the driver: their own copies fail on import.
        failing = "raise ImportError('the code was not shipped')"
        write({f"site/{package}/__init__.py": failing for package in ("wmprop", "sweeps")}, self.folder)
        write({"ray_bootstrap_config.yaml": "{}"}, self.folder)  # the head then asks no cloud about itself
        self.env = servers.hub_settings(HUB_PORT, self.folder / "hub-cache") | {
            "HOME": str(self.folder),
            "PATH": servers.PATH,
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        self.env.update([recipe("export RAY_AUTH_MODE")[1].split("=")])
        assert self.run(recipe("get-auth-token")).returncode == 0

    def run(self, command, **options):
        env = os.environ | self.env
        return subprocess.run([*self.enter, *command], env=env, capture_output=True, text=True, timeout=240, **options)

    def packets_for_outside(self):
        lines = Path(f"/proc/{self.holder.pid}/net/snmp").read_text().splitlines()
        return int(dict(zip(lines[0].split(), lines[1].split(), strict=True))["OutNoRoutes"])

    def start(self, name, *options):
        """As the docs show, with the options that let nodes share a machine."""
        ports = 20_000 + 1000 * len(list(self.folder.glob("*.log")))
        log = self.folder / f"{name}{ports}.log"
        command = [
            *self.enter,
            *recipe("ray start --head" if name == "head" else "ray start --address", **PLACES),
            *options,
            "--block",
            f"--node-ip-address={PLACES['HEAD']}",
            f'--resources={{"{name}": 1}}',
            "--object-store-memory=200000000",
            f"--temp-dir={self.folder}/{ports}",  # as on separate machines, nodes share no files
            f"--min-worker-port={ports}",
            f"--max-worker-port={ports + 900}",
            f"--dashboard-agent-listen-port={ports + 901}",
        ]
        env = {"PYTHONPATH": str(self.folder / "site"), "PYTHONUNBUFFERED": "1", "RAY_health_check_period_ms": "1000"}
        with log.open("w") as output:
            self.nodes[name] = subprocess.Popen(
                command,
                cwd=self.folder,
                env=os.environ | self.env | env,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        wait_for(lambda: "Ray runtime started" in log.read_text() or self.nodes[name].poll() is not None)
        assert self.nodes[name].poll() is None, log.read_text()

    @contextmanager
    def holding(self, name, cpus):
        """Another job holds a node's CPUs."""
        command = [*self.enter, sys.executable, "-c", ANOTHER_JOB, HEAD, name, str(cpus)]
        with servers.running(command, self.folder / f"job-{name}", "holding", self.env, stdin=subprocess.PIPE) as job:
            yield
            job.communicate()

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
        self.servers.close()
        for name in list(self.nodes):
            self.kill(name)
        self.holder.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def options(self):
        return {"prefix": self.enter, "env": self.env}
