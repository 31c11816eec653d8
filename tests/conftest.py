import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
for name in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI", "WMPROP_KEY"):
    os.environ.pop(name, None)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

from helpers import MODEL  # noqa: E402

import wmprop  # noqa: E402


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
