"""One module a task."""

from evalkit.tasks.classification import CLASSIFICATION
from evalkit.tasks.multilabel import MULTILABEL
from evalkit.tasks.regression import REGRESSION

TASKS = {task.name: task for task in (CLASSIFICATION, REGRESSION, MULTILABEL)}
