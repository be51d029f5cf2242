"""Training data for the bundled face detectors."""

import cv2
import numpy as np
from scene_data import shrunk

from sparsight.optimizer.data.annotations import read_scenes
from sparsight.optimizer.data.scenes import Scene, Scenes

VALIDATION_SIDE = 640
FACE_IN_CROP = np.array([6.7, -1.8, 34.3, 45.3])  # a box as WIDER draws it, in a 48-pixel crop of `faces48.npz`
CLOSE_FACE, CLOSE_UP_SIDE, CLOSE_UPS = 300, 1500, 120
SKETCHED = 6  # one picture in this many becomes a line drawing
SLOT = 112  # pixels of a background for each pasted crop


def wider(folder):
    """WIDER's training part, and every twelfth image of it held out, at the size of a VGA frame."""
    data = read_scenes(folder)
    scenes = [scene for scene in data.scenes if scene.split == "train"]
    held = scenes[5::12]
    return Scenes([one for one in scenes if one not in held], data.classes), Scenes(
        [shrunk(one, VALIDATION_SIDE) for one in held], data.classes
    )


def pasted_faces(faces_folder):
    """Frontal grey faces blended into pictures without faces. So are other patches, so that seams say nothing."""
    rng, crops = np.random.default_rng(0), np.load(faces_folder / "faces48.npz")["x"]
    backgrounds = [
        cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted((faces_folder / "nonfaces").glob("*.jpg"))
    ]
    faces, scenes = iter(rng.permutation(len(crops))), []
    for number, background in enumerate(backgrounds[::2]):
        image, boxes = cv2.resize(background, None, fx=1.5, fy=1.5).astype(np.float32), []
        for row, column in np.ndindex(len(image) // SLOT, image.shape[1] // SLOT):
            chance, side = rng.random(), int(np.exp(rng.uniform(np.log(36), np.log(SLOT))))
            top, left = np.multiply((row, column), SLOT) + rng.integers(SLOT - side + 1, size=2)
            if chance < 0.55:
                patch = crops[next(faces)]
                boxes.append(FACE_IN_CROP * side / 48 + (left, top, 0, 0))
            elif chance < 0.75:
                other = backgrounds[rng.integers(len(backgrounds))]
                patch = other[rng.integers(len(other) // 2) :, rng.integers(other.shape[1] // 2) :][:64, :64]
            else:
                continue
            ramp = np.clip((1 - np.abs(np.linspace(-1, 1, side))) / 0.15, 0, 1)
            place = image[top : top + side, left : left + side]
            place += np.outer(ramp, ramp) * (cv2.resize(patch, (side, side), interpolation=cv2.INTER_CUBIC) - place)
        if number % SKETCHED == 0:
            image = 255 + rng.uniform(4, 10) * np.minimum(
                image - cv2.GaussianBlur(image, (0, 0), rng.uniform(1.5, 3)), 0
            )
        scenes.append(
            Scene(
                image.clip(0, 255).astype(np.uint8), np.reshape(boxes, (-1, 4)), group=f"pasted {number}", split="train"
            )
        )
    return Scenes(scenes, ("face",))


def close_ups(training):
    """Large faces, enlarged until they are too large to be found in one pass."""
    scenes = []
    for scene in [one for one in training.scenes if len(one.boxes) == 1 and one.boxes[0, 3] > CLOSE_FACE][:CLOSE_UPS]:
        x, y, width, height = scene.boxes[0].clip(0).astype(int)
        scale = CLOSE_UP_SIDE / height
        image = cv2.resize(scene.colour()[y : y + height, x : x + width], None, fx=scale, fy=scale)
        scenes.append(Scene(image, np.array([[0.0, 0, *image.shape[1::-1]]]), group=scene.group, split="train"))
    return Scenes(scenes, training.classes)
