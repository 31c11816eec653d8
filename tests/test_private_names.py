"""Each private name of another package that wmprop relies on. A failure here names the one that moved."""

import ast
import inspect
import pkgutil
import re
import tomllib

import pytest
import torch
from helpers import ROOT

# The parameters that we pass, or None where it is no Python function.
PRIVATE = {
    "hydra._internal.config_loader_impl:ConfigLoaderImpl": ["config_search_path"],
    "hydra._internal.config_loader_impl:ConfigLoaderImpl._apply_overrides_to_config": ["overrides", "cfg"],
    "hydra._internal.config_loader_impl:ConfigLoaderImpl._parse_overrides_and_create_caching_repo": [
        "self",
        "config_name",
        "overrides",
    ],
    "hydra._internal.hydra:Hydra": ["task_name", "config_loader"],
    "hydra._internal.hydra:Hydra.app_help": ["self", "config_name", "args_parser", "args"],
    "hydra._internal.hydra:Hydra.hydra_help": ["self", "config_name", "args_parser", "args"],
    "hydra._internal.hydra:Hydra.shell_completion": ["self", "config_name", "overrides"],
    "hydra._internal.hydra:Hydra.show_cfg": ["self", "config_name", "overrides", "cfg_type", "package", "resolve"],
    "hydra._internal.hydra:Hydra.show_info": ["self", "info", "config_name", "overrides"],
    "hydra._internal.utils:create_config_search_path": ["search_path_dir"],
    "hydra._internal.utils:get_args_parser": [],
    "hydra.core.override_parser.types:Override._convert_value": ["value"],
    "hydra.core.override_parser.types:Override._get_value_element_as_str": ["value"],
    "mlflow.store.tracking.sqlalchemy_store:SqlAlchemyStore": ["db_uri", "default_artifact_root"],
    "mlflow.store.tracking.dbmodels.models:SqlExperiment.artifact_location": None,
    "mlflow.store.tracking.dbmodels.models:SqlRun.artifact_uri": None,
    "ray._private.node:Node.start_api_server": [],
    "ray._private.node:Node.start_log_monitor": [],
    "ray._private.node:Node.start_monitor": [],
    "ray._private.ray_constants:ENABLE_RAY_CLUSTER": None,
    "ray.experimental.internal_kv:_internal_kv_del": ["key"],
    "ray.experimental.internal_kv:_internal_kv_list": ["prefix"],
    "ray.experimental.internal_kv:_internal_kv_put": ["key", "value"],
    "torch:cpu._is_avx512_bf16_supported": [],
    "torch:ops.mkldnn._is_mkldnn_bf16_supported": None,
    "torch:ops.mkldnn._linear_pointwise": None,
    "torch:ops.mkldnn._reorder_linear_weight": None,
    "transformers:WatermarkLogitsProcessor._get_greenlist_ids": ["self", "input_seq"],
}
DISTRIBUTIONS = {
    "hydra": "hydra-core",
    "mlflow": "mlflow",
    "ray": "ray",
    "torch": "torch",
    "transformers": "transformers",
}
SOURCES = [path for package in ("wmprop", "sweeps") for path in (ROOT / package).rglob("*.py")]


@pytest.mark.parametrize("name", PRIVATE)
def test_it_is_where_it_was(name):
    if "mkldnn" in name and not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    found = pkgutil.resolve_name(name)
    if parameters := PRIVATE[name]:
        assert list(inspect.signature(found).parameters)[: len(parameters)] == parameters


def test_none_is_missing_from_the_list():
    """Any name with a leading underscore that the code reads or patches, and does not itself define."""
    used, defined = set(), set()
    for node in (node for path in SOURCES for node in ast.walk(ast.parse(path.read_bytes()))):
        match node:
            case ast.Attribute(attr=name, ctx=ast.Store()) | ast.Name(id=name) | ast.FunctionDef(name=name):
                defined.add(name)
            case ast.Attribute(attr=name) if re.match(r"_[a-z]", name):
                used.add(name)
            case ast.ImportFrom(module=str(module)) if "._" in module:
                used.update(alias.name for alias in node.names)
            case ast.Call(func=ast.Name(id="patch"), args=[ast.Constant(value=str(target)), *_]):
                used.add(target.rpartition(".")[2])
    listed = {re.split("[.:]", name)[-1] for name in PRIVATE}
    assert "_linear_pointwise" in used
    assert used - (defined - listed) - listed <= {"_fields", "_replace", "_asdict", "_exit"}  # Python's own, and public


@pytest.mark.parametrize("package", DISTRIBUTIONS)
def test_its_package_is_bound_to_the_minor_release_that_was_tested(package):
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (requirement,) = (one for one in requirements if re.match(rf"{DISTRIBUTIONS[package]}[>\[]", one))
    major, minor = re.search(
        rf"^{DISTRIBUTIONS[package]}==(\d+)\.(\d+)", (ROOT / "requirements.txt").read_text(), re.M
    ).groups()
    assert requirement.endswith(f",<{major}.{int(minor) + 1}")
