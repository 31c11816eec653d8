"""Servers that tests start on loopback: MLflow, PostgreSQL, and a model hub that asks for a token."""

import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from helpers import wait_for

HUB_TOKEN = "hf_" + "made0up1for2these3tests4" * 2
PASSWORD = "s3cret/word"
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(command, folder, ready, env=None, **options):
    """A server, from the moment that it prints `ready`."""
    folder.mkdir(exist_ok=True)
    with (log := folder / "server.log").open("w") as output:
        env = os.environ | {"PYTHONUNBUFFERED": "1"} | (env or {})
        server = subprocess.Popen(
            command, cwd=folder, env=env, stdout=output, stderr=output, start_new_session=True, **options
        )
    try:
        wait_for(lambda: ready in log.read_text() or server.poll() is not None)
        assert server.poll() is None, log.read_text()
        yield server
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def mlflow(command, folder):
    return running(command, folder, "Application startup complete", {"MLFLOW_WORKERS": "1", "PATH": PATH})


@contextmanager
def postgresql():
    """Gives its `host:port`. The user `ada` has PASSWORD, and there is an empty database `mlflow`."""
    psycopg = pytest.importorskip("psycopg")
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    if not found[-1]:
        pytest.skip("PostgreSQL is not installed")
    programs, port = Path(found[-1]).parent, free_port()
    as_user = {"user": "nobody"} if os.getuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("password").write_text(PASSWORD)
        if as_user:
            shutil.chown(folder, **as_user)
        create = [programs / "initdb", "data", "--username=ada", "--pwfile=password", "--auth=scram-sha-256"]
        subprocess.run([*create, "--no-sync", "--locale=C", "--encoding=UTF8"], cwd=folder, check=True, **as_user)
        serve = [programs / "postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with running(serve, folder, "ready to accept connections", **as_user) as server:
            login = {"host": "127.0.0.1", "port": port, "user": "ada", "password": PASSWORD, "dbname": "postgres"}
            with psycopg.connect(**login, autocommit=True) as connection:
                connection.execute("CREATE DATABASE mlflow")
            try:
                yield f"127.0.0.1:{port}"
            finally:  # its children have sessions of their own
                server.send_signal(signal.SIGQUIT)
                server.wait()


@contextmanager
def hub(folder, port, prefix=()):
    """Serves each subfolder as the gated model `owner/SUBFOLDER`, to requests with HUB_TOKEN."""
    with running([*prefix, sys.executable, __file__, str(port)], folder, "serving"):
        yield


def hub_settings(port, home):
    return {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(home), "HF_HUB_OFFLINE": "0", "HF_TOKEN": ""}


class GatedFiles(BaseHTTPRequestHandler):
    def do_GET(self):
        model, _, rest = self.path.removeprefix("/owner/").partition("/resolve/")
        path, content = Path(model, rest.partition("/")[2]), b""
        if self.headers["Authorization"] != f"Bearer {HUB_TOKEN}":
            status, headers = 401, {"X-Error-Code": "GatedRepo"}
        elif rest and path.is_file():
            content = path.read_bytes()
            status, headers = 200, {"ETag": hashlib.sha1(content).hexdigest()}
        else:
            status, headers = 404, {"X-Error-Code": "EntryNotFound"}
        self.send_response(status)
        commit = hashlib.sha1(model.encode()).hexdigest()
        for name, value in (headers | {"X-Repo-Commit": commit, "Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), GatedFiles) as gated:
        print("serving")
        gated.serve_forever()
