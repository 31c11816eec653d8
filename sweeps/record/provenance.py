"""What made a sweep's numbers: its command, its code, its config and its packages."""

import json
import platform
import subprocess
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import wmprop
from sweeps.config.grid import Grid
from sweeps.config.saved import saved_config
from sweeps.digests import digest
from sweeps.execution.plan import Plan

PACKAGES = ("numpy", "scipy", "numba", "torch", "transformers", "ray", "hydra-core", "mlflow")
CHECKOUT = Path(wmprop.__path__[0]).parent


def tags_of(grid: Grid, plan: Plan) -> dict[str, str]:
    tags = {
        "wmprop.version": wmprop.__version__,
        "wmprop.command": grid.command.text,
        "wmprop.code": digest(_code(plan)),
    }
    return tags | _commit()


def write_provenance(grid: Grid, plan: Plan, folder: Path) -> None:
    (folder / "config.yaml").write_text(saved_config(grid, plan.has_secret), "utf-8")
    versions = {"wmprop": wmprop.__version__, "python": platform.python_version()}
    versions |= {package: version(package) for package in PACKAGES}
    models = {stage.model.name: stage.model.identity["model"]["content"] for stage in plan.stages if stage.model}
    made_by = {"models": models, "command": grid.command.text, "git": _commit(), "code": _code(plan)}
    (folder / "versions.json").write_text(json.dumps(versions | made_by, indent=2), "utf-8")


def _code(plan: Plan) -> dict[str, list[str]]:
    """The fingerprints of each job."""
    found: dict[str, set[str]] = {}
    for stage in plan.stages:
        found.setdefault(stage.job, set()).update(stage.code.fingerprints)
    return {job: sorted(fingerprints) for job, fingerprints in found.items()}


def _commit() -> dict[str, str]:
    """Nothing unless wmprop runs from a checkout."""

    def git(*arguments: str) -> str:
        return subprocess.run(
            ["git", *arguments], cwd=CHECKOUT, capture_output=True, text=True, check=True
        ).stdout.strip()

    if (CHECKOUT / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            dirty = bool(git("--no-optional-locks", "status", "--porcelain", "--", "wmprop", "sweeps", "conf"))
            return {"mlflow.source.git.commit": git("rev-parse", "HEAD"), "mlflow.source.git.dirty": str(dirty).lower()}
    return {}
