# GOING
# ruff: noqa
from sparsight.runtime.windows.classifier import ClassifierCard as Card, ClassifierModel as Model, ScanLogits
from sparsight.runtime.models.records import with_options, converted
from sparsight.runtime.models.base import Fraction
