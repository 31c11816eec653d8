"""What settings and estimators are called in tables, figures and the names of runs."""

from sweeps.config.figures import is_numeric
from sweeps.stages.evaluate import TUNED

NAMES = {"winmax": "WinMax", "wiser": "WISER"}
SYMBOLS = {"epsilon": "ε", "temperature": "T", "edit_rate": "rate", "model.dominance": "Δ"}
AXIS_TITLES = {
    "truth": "True proportion",
    "epsilon": "ε",
    "edit_rate": "Edit rate",
    "temperature": "Temperature",
    "length": "Length in tokens",
    "documents": "Documents",
}
SELF_EXPLAINING = ("method", "model", "case", "edit", "estimator", "prompts.task", "run", "kind of text")
LONGEST_WORD = 40


def display_name(estimator: str, lower_bound: bool = False) -> str:
    name = estimator.removesuffix(TUNED)
    remarks = ["tuned on truth"] * estimator.endswith(TUNED) + ["lower bound"] * bool(lower_bound)
    return NAMES.get(name, name.upper() if len(name) == 3 else name) + (f" ({', '.join(remarks)})" if remarks else "")


def words(labels: dict[str, str]) -> list[str]:
    """Each setting as briefly as it can be understood."""
    found = []
    for axis, value in labels.items():
        if axis == "edit_rate" and labels.get("edit") == "none":
            continue
        value = f"{float(value):.4g}" if "." in value and is_numeric([value]) else value
        value = value if len(value) <= LONGEST_WORD else f"…{value[1 - LONGEST_WORD :]}"
        name = SYMBOLS.get(axis) or axis.removeprefix("model.").removeprefix("corpus.").removeprefix("estimator.")
        found.append(
            "unedited" if (axis, value) == ("edit", "none") else value if axis in SELF_EXPLAINING else f"{name}={value}"
        )
    return found


def setting(labels: dict[str, str]) -> str:
    return ", ".join(words(labels))


def run_name(number: int, labels: dict[str, str]) -> str:
    """MLflow's list shows only a name's start, so that is the cell's row in results.csv."""
    return " ".join([f"#{number}", *(word.replace("seed=", "s") for word in words(labels))])
