"""What share of this text did a watermarked language model write?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wmprop.checks import InputError as InputError
    from wmprop.estimation import estimate as estimate
    from wmprop.estimation import estimate_each as estimate_each
    from wmprop.estimators.base import Estimate as Estimate
    from wmprop.generation.api import generate as generate
    from wmprop.generation.api import load_model as load_model
    from wmprop.generation.loop import Corpus as Corpus
    from wmprop.generation.replaying import replay as replay
    from wmprop.pivots import Pivots as Pivots
    from wmprop.references import load_reference as load_reference
    from wmprop.references import save_reference as save_reference
    from wmprop.texts import TextEstimator as TextEstimator
    from wmprop.watermark import Watermark as Watermark
    from wmprop.watermark import score as score

__version__ = "0.1.0"

# Names load on first use, so that `import wmprop` and `--help` do not wait for Numba.
_HOMES = {
    "Corpus": "generation.loop",
    "Estimate": "estimators.base",
    "InputError": "checks",
    "Pivots": "pivots",
    "TextEstimator": "texts",
    "Watermark": "watermark",
    "estimate": "estimation",
    "estimate_each": "estimation",
    "generate": "generation.api",
    "load_model": "generation.api",
    "load_reference": "references",
    "replay": "generation.replaying",
    "save_reference": "references",
    "score": "watermark",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wmprop' has no attribute {name!r}")
    return getattr(import_module(f"wmprop.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
