# GOING
# ruff: noqa
from sparsight.export.onnx.classifier import generate_onnx
