"""Sweeps on nodes that `ray start` starts, by the commands of the docs. Another job holds one node throughout."""

import re
import shutil
import signal
import sys

import pytest
import servers
from helpers import EXAMPLES, ROOT, TINY, artifacts, finish, recipe, runs, start_sweep, stored, sweep, wait_for, write
from network import HEAD, HUB_PORT, PLACES, Network
from servers import HUB_TOKEN
from tiny_models import save_chat_model

pytestmark = pytest.mark.usefixtures("ready_store")

CLIENT = f"ray://{PLACES['HEAD']}:10001"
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
RAYS_RECORDS = """
from ray.util import state
for kind in (state.list_jobs, state.list_actors, state.list_tasks, state.list_runtime_envs):
    print(kind(detail=True, limit=10_000, raise_on_missing_output=False))
"""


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
def full(network, one_machine):
    network.start("head", "--num-cpus=0")
    network.start("held", "--num-cpus=2")
    network.servers.enter_context(network.holding("held", 2))
    return network


@pytest.fixture(scope="module")
def cluster(full):
    full.start("cpu", "--num-cpus=1")
    return full


@pytest.fixture(scope="module")
def tracker(cluster, tmp_path_factory):
    """The server's folder."""
    folder = tmp_path_factory.mktemp("tracker")
    with servers.mlflow([*cluster.enter, "env", *recipe("mlflow server", **PLACES)], folder):
        yield folder


@pytest.fixture
def with_gpu(cluster):
    if "gpu" not in cluster.nodes:
        cluster.start("gpu", "--num-cpus=1", "--num-gpus=1")
    return cluster


def nodes_of(folder, kind):
    return {node.split("/")[-1] for run in runs(folder)[1] for node in run.data.tags[f"ran_on/{kind}"].split(",")}


def test_a_local_sweep_sends_nothing_outside(one_machine):
    assert one_machine[1] == 0


def test_cpus_that_another_job_holds_and_a_gpu_that_never_comes_are_asked_for_and_then_an_error(full, tmp_path):
    wants = {"tasks": ["experiment=paper_binary"], "actors": GRID, "gpus": [*GRID, "cluster.gpus=2"]}
    for name, arguments in wants.items():
        (tmp_path / name).mkdir()
        wants[name] = start_sweep(
            tmp_path / name, *arguments, f"cluster.address={HEAD}", "cluster.wait_seconds=15", **full.options
        )
    demands = set()

    def are_all_asked_for():
        """What an autoscaler sees: a task, a whole node for an actor, and the GPUs."""
        demands.update(re.findall(r"(\{.*?\}): \d+\+ pending", full.run(["ray", "status", "--address", HEAD]).stdout))
        return {"{'CPU': 1.0}", "{'CPU': 2.0}", "{'GPU': 2.0}"} <= demands

    wait_for(are_all_asked_for)
    for name, wanted in {"tasks": "a free CPU", "actors": "a free CPU", "gpus": "2 free GPU"}.items():
        output = finish(wants[name], 1)
        assert f"Waiting for a node with {wanted}, for up to 15 s" in output
        assert f"a node with {wanted}, and none came" in output


def test_a_gated_model_needs_the_drivers_token_which_is_then_written_nowhere(cluster, tmp_path, tmp_path_factory):
    save_chat_model((models := tmp_path_factory.mktemp("hub")) / "gated")
    arguments = [*TINY, "model=distilgpt2", "model.name=owner/gated", "estimator=[opt]", f"cluster.address={CLIENT}"]
    arguments += ["model.kernels=torch"]  # or the node would first compile all of a model's kernels
    env = cluster.env | {"HF_HOME": str(tmp_path / "hub-cache"), "HF_TOKEN": HUB_TOKEN}
    with servers.hub(models, HUB_PORT, cluster.enter):
        refused = sweep(tmp_path, *arguments, prefix=cluster.enter, env=env, code=1)
        assert "add cluster.share_hub_token=true" in refused
        output = sweep(tmp_path, *arguments, "cluster.share_hub_token=true", prefix=cluster.enter, env=env)
    assert nodes_of(tmp_path, "generate") == {cluster.node_id("cpu")}
    records = cluster.run(["env", f"RAY_ADDRESS={HEAD}", sys.executable, "-c", RAYS_RECORDS]).stdout
    assert all(word in records for word in ("py_modules", "Generator.run", "compute"))
    assert HUB_TOKEN not in refused + output + records
    files = [path for root in (tmp_path, cluster.folder) for path in root.rglob("*") if path.is_file()]
    assert any(path.name == "gcs_server.out" for path in files)
    assert [path for path in files if HUB_TOKEN.encode() in path.read_bytes()] == []


def test_through_the_client_a_gpu_node_that_joins_late_generates_and_another_estimates(cluster, one_machine, tmp_path):
    env = cluster.env | {"RAY_ADDRESS": CLIENT}
    process = start_sweep(tmp_path, *GRID, "cluster.gpus=0.5", prefix=cluster.enter, env=env)
    assert any("Waiting for a node with 0.5 free GPU" in line for line in process.stdout)
    cluster.start("gpu", "--num-cpus=1", "--num-gpus=1")
    finish(process)
    assert (artifacts(tmp_path) / "results.csv").read_text() == one_machine[0]
    assert nodes_of(tmp_path, "generate") == {cluster.node_id("gpu")}
    assert nodes_of(tmp_path, "estimate") == {cluster.node_id("cpu")}


def assert_own_code_ran(folder, cluster):
    """In the newest sweep of a tracking server."""
    found = runs(folder)[1][0].data.metrics
    assert list(folder.glob(f"mlartifacts/**/{runs(folder)[0][0].info.run_id}/artifacts/results.csv"))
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


def test_a_users_code_and_data_reach_the_workers_through_the_ray_client(with_gpu, tracker, own_code, tmp_path):
    sweep(tmp_path, *recipe("cluster.address=ray://", **PLACES)[2:], *own_code, **with_gpu.options)
    assert_own_code_ran(tracker, with_gpu)


def test_a_submitted_job_takes_a_users_code_and_never_writes_into_its_temporary_folder(
    with_gpu, tracker, own_code, tmp_path
):
    command = [*recipe("ray job submit", **PLACES, **{"/data": tmp_path}), *own_code, "seed=1"]
    without_places = [word for word in command if not word.startswith(("cache_dir=", "tracking.uri="))]
    assert "set tracking.uri to a place that lasts" in with_gpu.run(without_places, cwd=ROOT).stdout
    job = with_gpu.run(command, cwd=ROOT)
    assert job.returncode == 0, job.stdout + job.stderr
    assert runs(tracker)[1][0].data.params["seed"] == "1"
    assert_own_code_ran(tracker, with_gpu)


def test_tasks_go_to_a_gpu_node_if_other_jobs_hold_the_rest(with_gpu, tmp_path):
    arguments = ["experiment=paper_binary", "length=1000", "figures=[]", f"cluster.address={HEAD}"]
    with with_gpu.holding("cpu", 1):
        assert "tasks now go to any node" in sweep(tmp_path, *arguments, **with_gpu.options)
    assert nodes_of(tmp_path, "estimate") == {with_gpu.node_id("gpu")}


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
