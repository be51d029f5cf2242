"""Large pretrained detectors from Hugging Face, behind one call."""

import difflib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import huggingface_hub
import numpy as np
import torch
import transformers
from PIL import Image

from sparsight.optimizer.data.scenes import folded
from sparsight.optimizer.labelling.verdicts import LEAST_SCORE, Rows, Scale, suppressed
from sparsight.runtime.errors import SparsightError, require
from sparsight.runtime.jit import cpu_has
from sparsight.runtime.media.images import to_colour
from sparsight.runtime.vectors.subset import U8

# The prompts that OWL-ViT's authors average. The bare word scores up to ten times lower, and less evenly.
PROMPTS = (
    "itap of a {}.",
    "a bad photo of the {}.",
    "a origami {}.",
    "a photo of the large {}.",
    "a {} in a video game.",
    "art of the {}.",
    "a photo of the small {}.",
)
TILE_OVERLAP = 0.2
LONGEST_TILED = 16  # times the shorter side; a thin strip would take hundreds of tiles
_RESNET_DEPTHS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}
_FROM_TIMM = {  # a ResNet's weights, from timm's names to transformers' own
    r"model\.conv1\.": "model.embedder.embedder.convolution.",
    r"model\.bn1\.": "model.embedder.embedder.normalization.",
    **{
        rf"model\.layer{stage + 1}\.(\d+)\.{old}\.": rf"model.encoder.stages.{stage}.layers.\1.{new}."
        for stage in range(4)
        for number, (short, long) in enumerate([("conv", "convolution"), ("bn", "normalization")])
        for old, new in [
            (f"downsample.{number}", f"shortcut.{long}"),
            *((f"{short}{layer + 1}", f"layer.{layer}.{long}") for layer in range(3)),
        ]
    },
}


def _placement() -> tuple[torch.device, torch.dtype]:
    """bfloat16 is several times quicker on a CPU that has it, and slower on one that does not."""
    if torch.cuda.is_available():
        return torch.device("cuda"), torch.float32
    if torch.backends.mps.is_available():
        return torch.device("mps"), torch.float32
    return torch.device("cpu"), torch.bfloat16 if cpu_has("avx512bf16") else torch.float32


def _model(kind: Any, name: str, **options: Any) -> Any:
    model, found = kind.from_pretrained(name, trust_remote_code=False, output_loading_info=True, **options)
    require(not found["missing_keys"], f"the teacher {name} lacks some of a detector's weights")
    return model.eval().requires_grad_(False)


def _tiles(width: int, height: int, count: int) -> list[tuple[int, int, int, int]]:
    """Overlapping squares, `count` along the shorter side."""
    side = math.ceil(min(width, height) / (count - (count - 1) * TILE_OVERLAP))
    if max(width, height) > LONGEST_TILED * min(width, height):
        return []
    xs, ys = (
        np.linspace(0, length - side, max(math.ceil((length / side - 1) / (1 - TILE_OVERLAP) - 0.1), 0) + 1)
        for length in (width, height)
    )
    return [(round(x), round(y), side, side) for y in ys for x in xs]


class Teacher:
    scale: Scale
    licence = ""

    def _look(self, image: U8) -> Rows:
        """Left, top, right, bottom, score and word, for an RGB image."""
        raise NotImplementedError

    def find(self, image: U8, tiles: int = 0) -> Rows:
        """With `tiles`, the parts of the image are looked at as well as the whole, which finds smaller objects."""
        rgb, found = np.asarray(cv2.cvtColor(to_colour(image), cv2.COLOR_BGR2RGB), np.uint8), []
        height, width = rgb.shape[:2]
        for x, y, across, down in dict.fromkeys(
            [(0, 0, width, height), *(_tiles(width, height, tiles) if tiles else ())]
        ):
            with torch.inference_mode():
                rows = self._look(rgb[y : y + down, x : x + across])
            rows[:, :4] = rows[:, :4].clip(0, [across, down] * 2)
            # What a tile's edge cuts is left to the next tile, or to the whole image.
            inner = np.array([x > 0, y > 0, x + across < width, y + down < height])
            cut = (np.abs(rows[:, :4] - [0, 0, across, down]) < 0.02 * across) & inner
            rows[:, 2:4] -= rows[:, :2]
            rows[:, :2] += x, y
            found.append(rows[~cut.any(axis=1)])
        return suppressed(np.vstack(found))


class _Owl(Teacher):
    """OWL-ViT and OWLv2. The words are embedded once, and only the image encoder runs in low precision."""

    scale = Scale(noise=0.1, sure_share=0.45, unsure_share=0.25)

    def __init__(self, name: str, config: Any, words: Sequence[str]) -> None:
        self._device, self._precision = _placement()
        self._model = _model(transformers.AutoModelForZeroShotObjectDetection, name, dtype=torch.float32)
        processor = transformers.AutoProcessor.from_pretrained(name, trust_remote_code=False)
        self._prepare, self._padded = processor.image_processor, config.model_type == "owlv2"
        encoders, room = getattr(self._model, config.model_type), config.text_config.max_position_embeddings
        queries = []
        for word in words:
            tokens = processor.tokenizer([prompt.format(word) for prompt in PROMPTS], padding=True, return_tensors="pt")
            require(
                tokens.input_ids.shape[1] <= room,
                f"{word!r} is too long for {name}; use a few words, and commas between objects",
            )
            embedded = encoders.text_projection(encoders.text_model(**tokens).pooler_output)
            queries.append(torch.nn.functional.normalize(embedded, dim=1).mean(dim=0))
        del encoders.text_model
        self._queries = torch.stack(queries)[None].to(self._device)
        self._model.to(self._device)
        encoders.vision_model.to(self._precision)
        self._model.layer_norm.to(self._precision)

    def _look(self, image: U8) -> Rows:
        pixels = self._prepare(images=Image.fromarray(image), return_tensors="pt").pixel_values
        grid = self._model.image_embedder(pixels.to(self._device, self._precision))[0].float()
        features = grid.flatten(1, 2)
        scores, words = self._model.class_predictor(features, self._queries)[0][0].sigmoid().cpu().max(dim=1)
        boxes = self._model.box_predictor(features, grid)[0].cpu().double().numpy()
        boxes *= max(image.shape[:2]) if self._padded else np.tile(image.shape[1::-1], 2)
        return np.column_stack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2, scores, words])


class _FixedClasses(Teacher):
    """DETR and its like, which know only the classes that they were trained on."""

    scale = Scale(noise=0.4, sure_share=0.8, unsure_share=0.4)

    def __init__(self, name: str, config: Any, words: Sequence[str], side: int | None) -> None:
        known = {number: folded(label) for number, label in config.id2label.items() if label != "N/A"}
        for word in words:
            nearest = difflib.get_close_matches(folded(word), set(known.values()), 3, 0.6) or known.values()
            require(
                folded(word) in known.values(),
                f"the teacher {name} has no class {word!r}; choose from {', '.join(nearest)}, or leave out --teacher",
            )
        wanted = {folded(word): number for number, word in enumerate(words)}
        self._words = {number: wanted[label] for number, label in known.items() if label in wanted}
        renamed = None
        # transformers has its own ResNet, which spares users timm and torchvision.
        depths = _RESNET_DEPTHS.get(getattr(getattr(config, "backbone_config", None), "backbone", ""))
        if depths and not getattr(config, "dilation", False):
            config.backbone_config = transformers.ResNetConfig(depths=depths, out_indices=[1, 2, 3, 4])
            renamed = _FROM_TIMM
        self._device, self._precision = _placement()
        self._model = _model(transformers.AutoModelForObjectDetection, name, config=config, key_mapping=renamed)
        self._model.to(self._device)
        sizes = {"size": {"shortest_edge": side, "longest_edge": 2 * side}} if side else {}
        self._processor = transformers.AutoProcessor.from_pretrained(name, trust_remote_code=False, **sizes)

    def _look(self, image: U8) -> Rows:
        inputs = self._processor(images=Image.fromarray(image), return_tensors="pt").to(self._device)
        with torch.autocast("cpu", enabled=self._precision == torch.bfloat16):
            outputs = self._model(**inputs)
        outputs.logits, outputs.pred_boxes = outputs.logits.float(), outputs.pred_boxes.float()
        (found,) = self._processor.post_process_object_detection(outputs, LEAST_SCORE, [image.shape[:2]])
        columns = zip(*(found[key].tolist() for key in ("boxes", "scores", "labels")), strict=True)
        rows = [[*box, score, self._words[label]] for box, score, label in columns if label in self._words]
        return np.array(rows, np.float64).reshape(-1, 6)


def _licence(name: str) -> str:
    """As the model's card states it."""
    try:
        card = huggingface_hub.ModelCard.load(Path(name, "README.md") if Path(name).is_dir() else name)
    except (OSError, ValueError, huggingface_hub.errors.EntryNotFoundError):
        return ""
    return str(card.data.license or "")


def load_teacher(name: str, words: Sequence[str], side: int | None = None) -> Teacher:
    """`name` is a model on the hub, or a folder. No code that comes with a model is run.

    A teacher of fixed classes is quicker with a smaller `side`, to which it scales an image's shorter side.
    """
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    huggingface_hub.logging.set_verbosity_error()
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        owl = config.model_type in ("owlvit", "owlv2")
        require(
            owl or type(config) in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING,
            f"the teacher {name} is a {config.model_type} model; give OWL-ViT, OWLv2, or a detector such as DETR",
        )
        teacher = _Owl(name, config, words) if owl else _FixedClasses(name, config, words, side)
    except SparsightError:
        raise
    except Exception as error:  # the hub, the tokenizer and the weights' reader each have errors of their own
        raise SparsightError(
            f"cannot load the teacher {name}, which must be a model on huggingface.co or a folder that holds one: "
            f"{' '.join(str(error).split())[:300]}"
        ) from error
    teacher.licence = _licence(name)
    return teacher
