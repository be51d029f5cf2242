"""Rebuilds a bundled model, and those that it starts from: python scripts/rebuild_model.py NAME DATA WORK

`docs/benchmarks.md` describes DATA. Each run is kept in WORK, so the script resumes.
"""

import argparse
import sys
from pathlib import Path

import cascade_recipes
import face_data
import scene_data

import sparsight
from sparsight.commands import printing
from sparsight.optimizer.convolution.training import train_convolution

BUNDLED = Path(__file__).parents[1] / "runtime/models/bundled"
RETRAIN = "Retrain on your own data before you ship a product."
FACES = {
    "scale": 1,
    "frame": (640, 480),
    "zoom": (0.4, 1.2),
    "grey": 0.2,
    "batch_pixels": 1 << 21,
    "data_terms": "Research data only: WIDER FACE (CC BY-NC-ND); LFW, AFLW and Caltech Web Faces; backgrounds from SUN "
    f"and ImageNet. Its features were distilled from YuNet (Apache-2.0). {RETRAIN}",
    "limits": "It misses most faces under 12 pixels, and faces that are upside down or mostly hidden. Its accuracy "
    "across skin tones, ages and sexes has not been measured.",
}
# WIDER's crowds favour a low threshold, which puts false boxes on ordinary scenes. This one suits `caltech_dev`.
FACE_CARD = {"thresholds": (0.55,), "frame": (640, 480)}
SCENES = {
    "batch_pixels": 1 << 21,
    "data_terms": "Research data only: WIDER FACE (CC BY-NC-ND), KITTI and MOT16 (CC BY-NC-SA 3.0), Penn-Fudan, and "
    "photographs from ImageNet and COCO. Some boxes are model-labelled, by facebook/detr-resnet-50 (Apache-2.0). "
    f"{RETRAIN} This is not a certified safety component.",
}
PEOPLE = SCENES | {
    "object_class": ["person"],
    "zoom": (0.3, 1.3),
    "frame": (768, 576),
    "offspring": 0,
    "limits": "It misses people in dense crowds, people who lie down or are seen from above, and those under a "
    "twentieth of the frame's width high. It has seen little night footage, and no thermal.",
}
TRAFFIC = SCENES | {
    "scale": 1,
    "zoom": (0.6, 1.5),
    "frame": (1242, 375),
    "offspring": 0,
    "limits": "It learned from one forward camera, in daylight and dry weather. Expect misses at night, in rain, from "
    "above, and on objects that are mostly hidden or under 20 pixels high.",
}
# For each model: the one that it starts from, its data, and its settings. Latencies are those of a Zen 5 core.
RECIPES = {
    "face-parent": (
        None,
        "faces",
        FACES | {"pretrained": False, "widths": (32, 48, 64, 96), "steps": 7500, "offspring": 0},
    ),
    "face-pruned": (
        "face-parent",
        "faces",
        FACES | {"steps": 8000, "rate": 0.4, "offspring": 0, "max_latency_ns": 550e3},
    ),
    "face": ("face-pruned", "faces", FACES | {"steps": 2200, "rate": 0.2, "offspring": 10, "offspring_share": 0.4}),
    "face-tiny": (
        "face-pruned",
        "faces",
        FACES
        | {"steps": 6000, "rate": 0.5, "offspring": 0, "target": "cortex-m4", "frame": (160, 120)}
        | {"max_instructions": 3.7e6, "max_flash": 32_000, "max_ram": 24_000},
    ),
    "general": (
        "face-parent",
        "everything",
        SCENES
        | {"scale": 0.6, "zoom": (0.45, 1.6), "steps": 5000, "rate": 0.5, "offspring": 0, "frame": (640, 480)}
        | {"limits": "These are weights to start training from. As a detector they are poor."},
    ),
    "person": ("general", "people", PEOPLE | {"fit": 640, "steps": 4500, "max_latency_ns": 750e3}),
    "road": ("general", "road", TRAFFIC | {"steps": 3600, "max_latency_ns": 1100e3}),
    "car": ("road", "cars", TRAFFIC | {"steps": 300, "rate": 0.05, "object_class": ["car"]}),
}


def data_sets(kind, data, work):
    """Those to train on, backgrounds, and those to validate on."""
    if kind == "faces":
        training, validation = face_data.wider(data / "wider")
        made = face_data.pasted_faces(data / "faces"), face_data.close_ups(training)
        return [training, *made], [data / "faces/nonfaces"], [validation]
    road, people = (scene_data.training_part(folder) for folder in (data / "scenes/road", data / "people"))
    if kind in ("road", "cars"):
        return [scene_data.with_small_validation(road), *[scene_data.distant(people)] * (kind == "road")], [], []
    taught = scene_data.taught(data / "wider", data / "photographs", work / "teacher.json")
    return [*taught, people, scene_data.riders_as_people(road) if kind == "people" else road], [], []


def convolutional(name, data, work):
    path = work / f"{name}.sparsight"
    if path.exists():
        return path
    parent, kind, settings = RECIPES[name]
    start = parent and sparsight.load_model(convolutional(parent, data, work))
    mentor = None
    if kind == "faces":
        from face_mentor import yunet_mentor

        mentor = yunet_mentor(data / "peers/yunet_n.onnx")
    sets = data_sets(kind, data, work)
    with printing.progress(name) as show:
        options = settings | {"cache_mb": 12_000}
        run, _ = train_convolution(*sets, work / f"{name}.run", options, start=start, mentor=mentor, progress=show)
    budget = {key: value for key, value in settings.items() if key.startswith("max_")}
    model = sparsight.select(run, **budget) if budget else run.model(run.info.members[0])
    model.with_card(**FACE_CARD if kind == "faces" else {}).save(path)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "name",
        choices=[*(name for name in RECIPES if not name.endswith(("-parent", "-pruned"))), *cascade_recipes.BUDGETS],
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    name, data, work = vars(parser.parse_args()).values()
    work.mkdir(parents=True, exist_ok=True)
    path = (convolutional if name in RECIPES else cascade_recipes.cascade)(name, data, work)
    sparsight.load_model(path).save(BUNDLED / path.name, overwrite=True)
    print(f"Wrote {BUNDLED / path.name}", file=sys.stderr)


if __name__ == "__main__":
    main()
