"""A model as C99: a header, one source file and a self-test."""

from sparsight.export.c.classifier import classifier_c
from sparsight.export.c.parts import Sources
from sparsight.runtime.models.loading import AnyModel
from sparsight.runtime.windows.model import Model


def generate_c(model: AnyModel, name: str) -> Sources:
    """`name` is a C identifier. The same model always gives the same bytes."""
    if isinstance(model, Model):
        return classifier_c(model, name)
    from sparsight.export.c.detector import detector_c

    return detector_c(model, name)
