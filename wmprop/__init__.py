"""What share of this text did a watermarked language model write?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wmprop.checks import InputError as InputError
    from wmprop.documents.scores import ScoreEstimator as ScoreEstimator
    from wmprop.documents.texts import TextEstimator as TextEstimator
    from wmprop.edits.base import FOREIGN as FOREIGN
    from wmprop.edits.base import Edit as Edit
    from wmprop.edits.text.api import edit_texts as edit_texts
    from wmprop.estimation.api import estimate as estimate
    from wmprop.estimation.api import estimate_each as estimate_each
    from wmprop.estimation.estimators.base import Estimator as Estimator
    from wmprop.estimation.references import load_reference as load_reference
    from wmprop.estimation.references import save_reference as save_reference
    from wmprop.estimation.results import Estimate as Estimate
    from wmprop.generation.api import Corpus as Corpus
    from wmprop.generation.api import generate as generate
    from wmprop.generation.api import load_model as load_model
    from wmprop.generation.replaying import replay as replay
    from wmprop.watermark.pivots import Pivots as Pivots
    from wmprop.watermark.schemes.base import Scheme as Scheme
    from wmprop.watermark.scoring import Watermark as Watermark
    from wmprop.watermark.scoring import score as score

__version__ = "0.1.0"

# Names load on first use, so that `import wmprop` and `--help` do not wait for Numba.
_HOMES = {
    "Corpus": "generation.api",
    "Edit": "edits.base",
    "Estimate": "estimation.results",
    "Estimator": "estimation.estimators.base",
    "FOREIGN": "edits.base",
    "InputError": "checks",
    "Pivots": "watermark.pivots",
    "Scheme": "watermark.schemes.base",
    "ScoreEstimator": "documents.scores",
    "TextEstimator": "documents.texts",
    "Watermark": "watermark.scoring",
    "edit_texts": "edits.text.api",
    "estimate": "estimation.api",
    "estimate_each": "estimation.api",
    "generate": "generation.api",
    "load_model": "generation.api",
    "load_reference": "estimation.references",
    "replay": "generation.replaying",
    "save_reference": "estimation.references",
    "score": "watermark.scoring",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wmprop' has no attribute {name!r}")
    return getattr(import_module(f"wmprop.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
