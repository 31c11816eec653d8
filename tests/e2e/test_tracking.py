"""Sweeps that record to a real MLflow server and a real PostgreSQL. Only the first needs Ray: the rest are cached."""

import os
import shlex
import signal
import sys
import urllib.request

import pytest
import servers
from helpers import LONG, TINY, client, finish, recipe, runs, start_sweep, stored, sweep, wait_for
from planning import compute
from servers import PASSWORD

import sweeps
from sweeps.execution.cache import Cache
from sweeps.record.destination import Destination
from wmprop import InputError

GRID = [*TINY[1:], "estimator=opt"]


def test_a_tracking_server_that_goes_down_or_is_called_by_another_name(tmp_path):
    port = servers.free_port()
    uri = f"http://127.0.0.1:{port}"
    command = ["env", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false", "mlflow", "server", "--port", str(port)]
    arguments = [*LONG, "seed=range(4)", f"tracking.uri={uri}"]
    with servers.mlflow(command, tmp_path / "server") as server:
        process = start_sweep(tmp_path, *arguments)
        wait_for(lambda: len(stored(tmp_path, "evaluate")) > 2)
        os.killpg(server.pid, signal.SIGKILL)
    assert "the same command completes the record" in finish(process, 1)
    with servers.mlflow(command, tmp_path / "server"):
        refusal = sweep(tmp_path, *arguments, f"tracking.uri=http://127.1:{port}", code=1)  # the same address
        assert f"(403); start it with --allowed-hosts 127.1:{port}" in refusal
        assert " 0 tokens to generate" in (output := sweep(tmp_path, *arguments))
        (parent,), children = runs(uri)
        assert urllib.request.urlopen(output.split("Results: ")[1].split()[0]).read().count(b"\n") == 37
        assert len(sweeps.load(parent.info.run_id, uri).cells) == 36
        assert [run.info.status for run in (parent, *children)] == ["FINISHED"] * 37
        assert "results.csv" in {file.path for file in client(uri).list_artifacts(parent.info.run_id)}


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """Two sweeps at once, from two folders, were its first: one as the docs show, one with its password typed."""
    folder = tmp_path_factory.mktemp("database")
    with servers.postgresql() as address:
        planned, results = compute(*GRID, "seed=0,1")
        cache = Cache(folder / "cache")
        for stage in planned.to_run:
            cache.store(stage, results[stage.key])
        places = {"USER": "ada", "DATABASE_HOST": address, "/shared": folder / "shared"}
        documented = [*recipe("postgresql://", **places)[2:], *GRID, f"cache_dir={folder}/cache"]
        uri = f"postgresql://ada:{PASSWORD}@{address}/mlflow"
        for name in ("one", "two"):
            (folder / name).mkdir()
        processes = [
            start_sweep(folder / "one", *documented, "seed=0", env={"PGPASSWORD": PASSWORD}),
            start_sweep(folder / "two", *documented, "seed=1", f"tracking.uri={uri}"),
        ]
        yield {"folder": folder, "uri": uri, "address": address, "outputs": list(map(finish, processes))}


def test_two_first_sweeps_share_one_experiment_and_its_folder(database):
    parents, children = runs(database["uri"])
    assert [run.info.status for run in parents + children] == ["FINISHED"] * 4
    assert len(list(database["folder"].glob("shared/mlartifacts/*/artifacts/results.csv"))) == 2
    assert [os.listdir(database["folder"] / name) for name in ("one", "two")] == [[], []]
    assert {sweeps.load(run.info.run_id, database["uri"]).cells["seed"][0] for run in parents} == {0, 1}


def test_the_password_is_nowhere_and_the_printed_command_opens_the_ui(database, tmp_path):
    files = [path.read_bytes() for path in database["folder"].rglob("*") if path.is_file()]
    records = [str(run.data.to_dictionary()) for group in runs(database["uri"]) for run in group]
    for part in PASSWORD.split("/")[0], "/word":
        assert not any(part.encode() in content for content in files)
        assert not any(part in text for text in database["outputs"] + records)
    command = shlex.split(database["outputs"][1].split("PGPASSWORD):\n")[1].splitlines()[0])
    assert command[-1] == f"postgresql://ada@{database['address']}/mlflow"
    port, run_id = servers.free_port(), runs(database["uri"])[0][0].info.run_id
    with servers.mlflow(["env", f"PGPASSWORD={PASSWORD}", *command, "--port", str(port)], tmp_path):
        table = urllib.request.urlopen(f"http://127.0.0.1:{port}/get-artifact?run_uuid={run_id}&path=results.csv")
        assert b"opt/estimate" in table.read()


def open_record(uri, experiment="wmprop", artifacts=None):
    from sweeps.record.tracking import Tracker

    return Tracker(Destination(uri, experiment, artifacts), "id", "name", {}, {})


def test_artifacts_go_only_where_they_last(database, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    uri, job = database["uri"], tmp_path / "runtime_resources/working_dir_files"
    client(uri).create_experiment("of a job", str(job / "mlruns"))
    client(uri).create_experiment("of a server", "mlflow-artifacts:/7")
    for arguments, message in [
        (["new"], "add tracking.artifacts=/shared/FOLDER"),
        (["new", str(job)], "set tracking.artifacts to a place that lasts"),
        (["wmprop", "elsewhere"], "keeps its files in file://.*/shared/mlartifacts; leave"),
        (["of a job"], "a folder that Ray deletes"),
        (["of a server"], "give that server as tracking.uri"),
    ]:
        with pytest.raises(InputError, match=message):
            open_record(uri, *arguments)
    assert client(uri).get_experiment_by_name("new") is None
    first = open_record(uri, "kept", "kept")
    assert open_record(uri, "kept").address_of("x") == f"{tmp_path}/kept/{first.parent}/artifacts/x"
    assert not os.listdir(tmp_path)


def test_a_wrong_password_or_a_missing_driver_is_named(database, monkeypatch):
    wrong = database["uri"].replace(PASSWORD, "mistyped")
    with pytest.raises(OSError, match=r"postgresql://ada@127.*password authentication failed") as raised:
        open_record(wrong)
    assert "mistyped" not in str(raised.value)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(OSError, match="pip install"):
        open_record(database["uri"])
