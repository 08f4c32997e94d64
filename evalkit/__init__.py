"""Evaluation and error analysis for classifiers.

The public names load on first use, so that ``from evalkit import MetricLogger`` costs NumPy alone.
"""

from pkgutil import extend_path

lazy from evalkit.api import check, compare, evaluate
lazy from evalkit.documents import Comparison, Evaluation
lazy from evalkit.errors import InputError
lazy from evalkit.logger import MetricLogger

# These two need torch, so `import *` leaves them out.
lazy from evalkit.models.evaluate import evaluate_model as evaluate_model
lazy from evalkit.models.evaluate import examine_model as examine_model
lazy from evalkit.writing.writer import RunWriter

__version__ = "0.2.0"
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
