"""The script that is exported beside a convolutional detector's graph, and runs it without Sparsight."""

from typing import Literal

from sparsight.export.firmware.rendering import render
from sparsight.runtime.convolution.card import LEAST_LOGIT, LOGIT_ONE
from sparsight.runtime.convolution.interpreter import VOTE_RANGE
from sparsight.runtime.convolution.model import ConvolutionModel


def detection_script(model: ConvolutionModel, name: str, runtime: Literal["onnx", "tflite"]) -> str:
    return render(
        "detect_levels.py",
        name=name,
        runtime=runtime,
        card=model.card,
        strides=[model.network.strides[level] for level in model.network.levels],
        least_logit=LEAST_LOGIT / LOGIT_ONE,
        vote_range=VOTE_RANGE / LOGIT_ONE,
    )
