"""Nothing that is trained on is also held out."""

import dataclasses

import cv2
import numpy as np
import pytest

from sparsight import Crops, SparsightError
from sparsight.optimizer.data.crops import read_crops
from sparsight.optimizer.data.division import divide
from sparsight.optimizer.data.scenes import Scene, Scenes, as_boxes, as_indices
from sparsight.optimizer.data.splits import split
from sparsight.runtime.windows.features import FaceFeatures


def picture(seed):
    cells = np.random.default_rng(seed).integers(40, 200, (6, 8), dtype=np.uint8)
    return cv2.resize(cells, (160, 120), interpolation=cv2.INTER_CUBIC)


def scene(seed, classes=(0,), **more):
    boxes = as_boxes([[60, 10 + 20 * row, 40, 15] for row in range(len(classes))])
    return Scene(picture(seed), boxes, **{"group": str(seed), "class_id": as_indices(classes), **more})


def photos(seeds, **more):
    return [scene(seed, **more) for seed in seeds]


def cones(*lists):
    return Scenes([one for scenes in lists for one in scenes], ("cone",))


def groups(*parts):
    return {one.group for part in parts for one in part}


def saved_again(image):
    smaller = cv2.resize(image, (120, 90), interpolation=cv2.INTER_AREA)
    return cv2.imdecode(cv2.imencode(".jpg", smaller, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], cv2.IMREAD_GRAYSCALE)


COPIES = {
    "same": lambda image: image.copy(),
    "saved again": saved_again,
    "mirrored": lambda image: image[:, ::-1].copy(),
    "brightened": lambda image: cv2.convertScaleAbs(image, alpha=1.1, beta=8),
}


def copies(scenes, kind, **more):
    images = [COPIES[kind](one.source) for one in scenes]
    return [
        dataclasses.replace(one, source=image, boxes=one.boxes * len(image) / 120, group=f"{one.group} again", **more)
        for one, image in zip(scenes, images, strict=True)
    ]


def test_parts_follow_the_shares_and_each_has_the_rare_class():
    data = Scenes(photos(range(97)) + photos(range(97, 100), classes=(0, 1)), ("cone", "sign"))
    for seed in range(5):
        parts = divide([data], shares=(0.7, 0.2, 0.1), seed=seed)
        three = parts.train, parts.validation, parts.test
        assert np.allclose(list(map(len, three)), [70, 20, 10], atol=2) and len(groups(*three)) == 100
        assert [Scenes(part, parts.classes).counts["sign"] for part in three] == [1, 1, 1] and not parts.notes
    assert not divide([data], shares=(0.8, 0.2, 0)).test


@pytest.mark.parametrize("kind", COPIES)
def test_a_copy_in_another_set_stays_with_its_original(kind):
    first = photos(range(40))
    parts = divide([cones(first), cones(copies(first, kind))])
    seen = [{name.split()[0] for name in groups(part)} for part in (parts.train, parts.validation, parts.test)]
    assert sum(map(len, seen)) == 40 and all(seen)


@pytest.mark.parametrize("kind", COPIES)
def test_a_copy_across_the_users_own_split_is_left_out(kind):
    train, test = photos(range(20), split="train"), photos(range(30, 34), split="test")
    leaks = copies(train[:3], kind, split="val") + copies(test[:1], kind, split="train")
    parts = divide([cones(train, photos(range(20, 30), split="val"), test, leaks)])
    assert groups(parts.train) == groups(train) and groups(parts.reserved) == groups(test)
    assert groups(parts.validation, parts.test) == set(map(str, range(20, 30)))
    assert groups(parts.left_out) == groups(leaks) and "4 images are left out" in parts.notes[0]


def test_a_validation_sets_test_images_and_copies_are_never_used():
    train = photos(range(20))
    given = cones(photos(range(20, 30)), photos(range(30, 40), split="test"), copies(train[:5], "saved again"))
    parts = divide([cones(train)], [given])
    assert groups(parts.train) == groups(train) and not parts.reserved
    assert groups(parts.validation, parts.test) == set(map(str, range(20, 30)))
    with pytest.raises(SparsightError, match="never used for validation"):
        divide([cones(train)], [cones(photos([50], split="test"))])


def test_classes_of_several_sets_are_matched_by_name():
    first, second = Scenes(photos(range(9), classes=(0, 1)), ("cone", "Sign")), Scenes(photos([9]), ("sign", "bin"))
    parts = divide([first, second])
    assert parts.classes == ("cone", "Sign", "bin")
    assert [one.class_id.tolist() for one in parts.train if one.group == "9"] == [[1]]


def fixed_camera(frame):
    image, x = picture(0), 5 + frame
    image[50:56, x : x + 4] = 255
    return image, as_boxes([x, 50, 4, 6])


def assert_held_out_in_blocks(parts):
    train, held = ([one.frame for one in part] for part in (parts.train, parts.validation + parts.test))
    assert parts.validation and parts.test and len(train) > 90 and len(held) > 15
    assert np.abs(np.subtract.outer(train, held)).min() > 1 and (np.diff(sorted(held)) > 1).sum() <= 2


def test_one_video_is_held_out_in_blocks_of_time():
    frames = [Scene(*fixed_camera(frame), group="drive", frame=frame) for frame in range(140)]
    assert_held_out_in_blocks(divide([cones(frames[::2], frames[1::2])]))


def test_numbered_files_are_a_video_only_if_they_look_like_one(tmp_path):
    frames, stills = [], []
    for number in range(140):
        (image, boxes), path = fixed_camera(number), tmp_path / f"gate{number}.png"
        cv2.imwrite(str(path), image)
        frames.append(Scene(path, boxes, group=path.name))
        cv2.imwrite(str(path := tmp_path / f"IMG_{number}.png"), picture(number))
        stills.append(Scene(path, boxes, group=path.name))
    assert_held_out_in_blocks(divide([cones(frames)]))
    parts = divide([cones(stills)])
    assert not parts.left_out and {one.frame for one in parts.train} == {None}


def test_many_videos_are_held_out_whole():
    parts = divide([cones([scene(seed, group=f"drive {seed // 5}", frame=seed) for seed in range(100)])])
    assert [len(groups(part)) for part in (parts.train, parts.validation, parts.test)] == [16, 2, 2]


def test_augmented_copies_are_known_by_name_and_a_damaged_image_is_left_out(tmp_path):
    scenes = []
    for seed in range(60):
        cv2.imwrite(str(path := tmp_path / f"p{seed // 3}_jpg.rf.{seed:032x}.jpg"), picture(seed))
        scenes.append(scene(seed, split="val" if seed > 45 else "train"))
        scenes[-1] = dataclasses.replace(scenes[-1], source=path)
    scenes[0].source.write_bytes(b"")
    parts = divide([cones(scenes)])
    three = parts.train, parts.validation, parts.test
    assert sum(len({one.source.name.split("_")[0] for one in part}) for part in three) == 20
    assert groups(parts.left_out) == {"46", "47"} and scenes[0].source.name in parts.notes[0]


def test_the_digest_follows_pictures_and_boxes():
    scenes = photos(range(12))
    moved = dataclasses.replace(scenes[0], boxes=scenes[0].boxes + 1)
    sets = scenes, photos(range(12)), [moved, *scenes[1:]], [scene(99, group="0"), *scenes[1:]]
    same, again, *others = (divide([cones(one)]).digest for one in sets)
    assert same == again and len({same, *others}) == 3


@pytest.mark.parametrize("kind", COPIES)
def test_copies_of_crops_never_straddle_parts(kind, tmp_path):
    images = [picture(seed) for seed in range(60)]
    images += [COPIES[kind](image) for image in images]
    owners = {FaceFeatures().of_image(image).tobytes(): index % 60 for index, image in enumerate(images)}
    for index, image in enumerate(images):
        own = "train" if index < 40 or index >= 110 else "test" if 50 <= index < 60 else "val"
        (folder := tmp_path / own / ("pos" if index % 2 else "neg")).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / f"{index}.png"), image)
    for crops in Crops.from_arrays(images, np.arange(120) % 2), read_crops(tmp_path):
        seen = [{owners[row.tobytes()] for row in part.features} for part in split(crops, FaceFeatures(), 0).parts]
        assert sum(map(len, seen)) == 60
    assert seen[0] == set(range(40)) and seen[3] == set(range(50, 60))
