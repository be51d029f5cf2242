"""YuNet as the mentor of the bundled face detectors. It needs OpenVINO, and YuNet-n's ONNX file."""

import cv2
import numpy as np
import onnx
import openvino
from scipy.special import expit

from sparsight.optimizer.convolution.distillation import Hint

# For each stride, YuNet's tensors: its two logits, the stage's features, and the same after the top-down path.
TENSORS = {8: ("297", "309", "241", "283"), 16: ("299", "311", "250", "273"), 32: ("301", "313", "259", "263")}
CANVAS = 512


def yunet_mentor(path):
    names = [name for level in TENSORS.values() for name in level]
    graph = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(onnx.load(path))).extract_model(["input"], names)
    core = openvino.Core()
    model = core.read_model(graph.SerializeToString())
    model.reshape([1, 3, CANVAS, CANVAS])
    steps = openvino.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_element_type(openvino.Type.u8)
    for end in steps.input(), *map(steps.output, range(len(names))):
        end.tensor().set_layout(openvino.Layout("NHWC"))
        end.model().set_layout(openvino.Layout("NCHW"))
    request = core.compile_model(steps.build(), "CPU", {"INFERENCE_NUM_THREADS": 1}).create_infer_request()

    def mentor(canvases):
        outputs = [np.empty((len(canvases), *port.shape[1:]), np.float32) for port in request.model_outputs]
        for number, canvas in enumerate(canvases):
            luma, cb, cr = cv2.split(canvas)
            image = cv2.cvtColor(cv2.merge([luma, cr, cb]), cv2.COLOR_YCrCb2BGR)
            for output, values in zip(outputs, request.infer(image[None], share_outputs=True).to_tuple(), strict=True):
                output[number] = values[0]
        levels = zip(TENSORS, *[iter(outputs)] * 4, strict=True)
        return {
            stride: Hint((expit(one) * expit(other))[..., 0], *features) for stride, one, other, *features in levels
        }

    return mentor
