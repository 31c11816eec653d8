import gc
import json
import os
import shutil
from pathlib import Path

# Tests run side by side, and threads that wait for each other on busy cores take ten times as long.
os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "WMPROP_KEY"):
    os.environ.pop(name, None)
gc.set_threshold(200_000)  # as the commands do, since the libraries' millions of objects make each search slow

import numpy as np  # noqa: E402
import pytest  # noqa: E402
from helpers import MODEL  # noqa: E402
from hypothesis import settings  # noqa: E402

import wmprop  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_xdist_auto_num_workers(config):
    """One more than there are cores, as many tests wait for other processes. Named files run in this process."""
    return 0 if config.args_source == config.ArgsSource.ARGS else min((os.cpu_count() or 1) + 1, 4)


def pytest_collection_modifyitems(items):
    """The longest files start first, so that the workers end together. No two of the first compile the same kernels."""
    first = ("test_cluster.py", "test_release.py", "test_grid.py")
    long = ("test_docs.py", "test_experiments.py", "test_estimate.py")
    items.sort(
        key=lambda item: (item.path.name not in first, item.path.parent.name != "e2e", item.path.name not in long)
    )


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("WMPROP_TEST_DATA"):
        pytest.skip("WMPROP_TEST_DATA does not name the folder of outside data")
    return Path(os.environ["WMPROP_TEST_DATA"])


@pytest.fixture(scope="session")
def authors(data):
    return dict(np.load(data / "opt1p3b_gumbel.npz"))


@pytest.fixture(scope="session")
def model():
    return wmprop.load_model(MODEL)


@pytest.fixture(scope="session")
def human_texts(data):
    return [json.loads(line)["text"] for line in (data / "c4_sample.jsonl").read_text("utf-8").splitlines()]


@pytest.fixture(scope="session")
def human_tokens(human_texts, model):
    return [model.encode(text) for text in human_texts]


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    from sweeps.record.destination import Destination

    destination = Destination(f"sqlite:///{tmp_path_factory.mktemp('store')}/mlflow.db")
    with destination.opening():
        return destination.database


@pytest.fixture
def ready_store(empty_store, tmp_path):
    """An empty mlflow.db in tmp_path, which saves the test the seconds of MLflow's migrations."""
    shutil.copy(empty_store, tmp_path)
