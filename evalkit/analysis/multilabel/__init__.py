"""The questions that are asked of a model which gives a row any number of labels."""

from evalkit.analysis.multilabel.labels import LABEL_CURVES, PER_LABEL
from evalkit.analysis.multilabel.missing import MISSING_LABELS
from evalkit.analysis.multilabel.mixups import LABEL_PAIRS, MIXUPS
from evalkit.analysis.multilabel.thresholds import LABEL_THRESHOLDS
from evalkit.analysis.multilabel.together import TOGETHER

LABEL_ANALYSES = (MIXUPS, LABEL_PAIRS, LABEL_THRESHOLDS, PER_LABEL, LABEL_CURVES, TOGETHER, MISSING_LABELS)
