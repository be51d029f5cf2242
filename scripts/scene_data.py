"""Training data for the general weights, and for the bundled detectors of people and traffic."""

import collections
import dataclasses
import json

import cv2
import numpy as np

from sparsight.optimizer.data.annotations import read_scenes
from sparsight.optimizer.data.scenes import Scene, Scenes, share_inside
from sparsight.runtime.media.images import is_image

TEACHER = "facebook/detr-resnet-50"
SURE_PERSON, SURE, UNSURE = 0.85, 0.7, 0.35
MOST_FACES = 15  # the teacher has 100 boxes for an image, and loses people in a crowd
TEACHER_SIDE = 416
# COCO's classes are merged, since a few thousand images hold too few of each.
KINDS = {
    "person": "person",
    "car": "car",
    "vehicle": "truck, bus, train, airplane, boat",
    "bike": "bicycle, motorcycle",
    "animal": "cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe, teddy bear",
    "bird": "bird",
    "furniture": "chair, couch, bed, bench, toilet, potted plant",
    "vessel": "bottle, wine glass, cup, bowl, vase",
    "device": "tv, laptop, cell phone, clock, keyboard, remote, microwave, oven, refrigerator, book",
    "sign": "traffic light, stop sign, fire hydrant, parking meter",
    "bag": "backpack, handbag, suitcase, umbrella, tie",
    "thing": "sports ball, kite, frisbee, banana, apple, orange, sandwich, pizza, donut, cake, broccoli, surfboard",
}
KIND_OF = {word: number for number, words in enumerate(KINDS.values()) for word in words.split(", ")}
DISTANT_SIDE = 384
HELD_DRIVES = 6
PERSON, FACE = 0, len(KINDS)


def training_part(folder):
    data = read_scenes(folder)
    return dataclasses.replace(data, scenes=[scene for scene in data.scenes if scene.split == "train"])


def _teacher_rows(paths, cache):
    """For each image: x, y, width, height, score and the word's number. `cache` holds those already looked at."""
    if not cache.exists():
        from sparsight.optimizer.labelling.teachers import load_teacher

        teacher = load_teacher(TEACHER, list(KIND_OF), side=TEACHER_SIDE)
        cache.write_text(json.dumps({path.name: teacher.find(Scene(path).colour()).tolist() for path in paths}))
    return {name: np.reshape(rows, (-1, 6)) for name, rows in json.loads(cache.read_text()).items()}


def _taught(scene, rows):
    """The scene's own boxes are faces. Around one that is on no sure person, people are ignored."""
    rows = rows[rows[:, 4] >= UNSURE]
    kinds = np.array(list(KIND_OF.values()))[rows[:, 5].astype(int)]
    sure = rows[:, 4] >= np.where(kinds == PERSON, SURE_PERSON, SURE)
    faces = np.vstack([scene.boxes, scene.ignore])
    alone = faces[share_inside(faces, rows[sure & (kinds == PERSON), :4]) < 0.8]
    bodies = np.hstack([alone[:, :2] - alone[:, 2:] * (1, 0.3), alone[:, 2:] * (3, 7)])
    return dataclasses.replace(
        scene,
        boxes=np.vstack([rows[sure, :4], scene.boxes]),
        class_id=np.append(kinds[sure], np.full(len(scene.boxes), FACE)),
        ignore=np.vstack([rows[~sure, :4], bodies, scene.ignore]),
        ignore_class=np.concatenate([kinds[~sure], np.full(len(bodies), PERSON), np.full(len(scene.ignore), FACE)]),
    )


def taught(wider_folder, photographs_folder, cache):
    """WIDER's training photographs and others, with the teacher's boxes: one set with faces, and one without."""
    wider = [
        scene for scene in training_part(wider_folder).scenes if len(scene.boxes) + len(scene.ignore) <= MOST_FACES
    ]
    others = [Scene(path, group=path.name) for path in sorted(photographs_folder.rglob("*")) if is_image(path)]
    rows = _teacher_rows([scene.source for scene in wider + others], cache)
    return [
        Scenes(
            [_taught(one, rows[one.source.name]) for one in scenes if one.source.name in rows], classes, teacher=TEACHER
        )
        for scenes, classes in ((wider, (*KINDS, "face")), (others, tuple(KINDS)))
    ]


def riders_as_people(road):
    """A cyclist's box holds the bicycle too, so for a detector of people it is neither right nor wrong."""
    person, cyclist = map(road.classes.index, ("person", "cyclist"))
    scenes = [
        dataclasses.replace(
            scene,
            ignore=np.vstack([scene.ignore, scene.boxes[scene.class_id == cyclist]]),
            ignore_class=np.append(scene.ignore_class, np.full((scene.class_id == cyclist).sum(), person)),
        )
        for scene in road.scenes
    ]
    return dataclasses.replace(road, scenes=scenes)


def shrunk(scene, side):
    scale = side / max(scene.dimensions())
    image = cv2.resize(scene.colour(), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return dataclasses.replace(scene, source=image, size=None, boxes=scene.boxes * scale, ignore=scene.ignore * scale)


def distant(people):
    """At the sizes that people have in a road's frames."""
    return dataclasses.replace(people, scenes=[shrunk(scene, DISTANT_SIDE) for scene in people.scenes])


def with_small_validation(road):
    """There are so few drives that only the shortest are held out."""
    lengths = collections.Counter(scene.group for scene in road.scenes)
    held = sorted((group for group in lengths if lengths[group] > 3), key=lengths.get)[:HELD_DRIVES]
    scenes = [dataclasses.replace(one, split="val") if one.group in held else one for one in road.scenes]
    return dataclasses.replace(road, scenes=scenes)
