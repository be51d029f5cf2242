"""YuNet-n, the rival on faces, from a BGR frame to boxes in OpenVINO or onnxruntime."""

import functools
import os

import cv2
import numpy as np
import onnx
import onnxruntime
import openvino

STRIDES = 8, 16, 32
OVERLAP = 0.45


def _openvino(path, height, width):
    """OpenVINO takes the bytes as they are, which is quicker than a float blob."""
    core = openvino.Core()
    model = core.read_model(path)
    model.reshape([1, 3, height, width])
    steps = openvino.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_element_type(openvino.Type.u8).set_layout(openvino.Layout("NHWC"))
    steps.input().model().set_layout(openvino.Layout("NCHW"))
    built = steps.build()
    boxes_only = openvino.Model(built.get_results()[:9], built.get_parameters())  # without the landmarks
    precision = {"INFERENCE_PRECISION_HINT": "f32"} if os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2" else {}
    request = core.compile_model(boxes_only, "CPU", {"INFERENCE_NUM_THREADS": 1, **precision}).create_infer_request()
    return lambda image: request.infer(image[None], share_inputs=True, share_outputs=True).to_tuple()


def _onnxruntime(path, height, width):
    model = onnx.load(path)
    for dimension, size in zip(model.graph.input[0].type.tensor_type.shape.dim[2:], (height, width), strict=True):
        dimension.dim_value = size
    del model.graph.output[9:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda image: session.run(None, {"input": cv2.dnn.blobFromImage(image)})


RUNTIMES = {"OpenVINO": _openvino, "onnxruntime": _onnxruntime}


class YuNet:
    def __init__(self, path, runtime="OpenVINO"):
        self.network = functools.lru_cache(64)(functools.partial(RUNTIMES[runtime], str(path)))

    @staticmethod
    def shrunk(image, scale):
        """By halves and then bilinearly, which barely aliases and is far quicker than OpenCV's averaging."""
        small = image
        while scale < 1:
            step = max(scale, 0.5)
            small, scale = cv2.resize(small, None, fx=step, fy=step), scale / step
        below, beside = -len(small) % STRIDES[-1], -small.shape[1] % STRIDES[-1]
        return cv2.copyMakeBorder(small, 0, below, 0, beside, cv2.BORDER_CONSTANT) if below or beside else small

    def detect(self, image, threshold, scale=1):
        small = self.shrunk(image, scale)
        outputs, boxes, scores = self.network(*small.shape[:2])(small), [], []
        for level, stride in enumerate(STRIDES):
            squares = outputs[level].ravel() * outputs[3 + level].ravel()
            cells = np.flatnonzero(squares >= threshold**2)
            values = outputs[6 + level][0, cells]
            sizes = np.exp(values[:, 2:])
            corners = np.column_stack(np.divmod(cells, small.shape[1] // stride)[::-1]) + values[:, :2] - sizes / 2
            boxes.append(np.hstack([corners, sizes]) * (stride / scale))
            scores.append(np.sqrt(squares[cells]))
        boxes, scores = np.vstack(boxes), np.concatenate(scores)
        kept = np.array(cv2.dnn.NMSBoxes(boxes, scores, threshold, OVERLAP), int)
        return boxes[kept], scores[kept].astype(float)
