"""Evaluation and error analysis for classifiers.

The public names load on first use, so that ``from evalkit import MetricLogger`` costs NumPy alone.
"""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalkit.api import Comparison, Evaluation, check, compare, evaluate
    from evalkit.errors import InputError
    from evalkit.logger import MetricLogger
    from evalkit.runs.writing.writer import RunWriter

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "Evaluation",
    "InputError",
    "MetricLogger",
    "RunWriter",
    "check",
    "compare",
    "evaluate",
]

# Python started in a checkout finds this folder first; templates and trainers are in the installed one.
__path__ = extend_path(__path__, __name__)

_HOMES = {"InputError": "errors", "MetricLogger": "logger", "RunWriter": "runs.writing.writer"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'evalkit' has no attribute {name!r}")
    return getattr(import_module(f"evalkit.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
