import cv2
import numpy as np
import pytest
from support import SHARED, needs_shared, portrait, refusal, run_json

import sparsight
from sparsight import Crops, Detector, Identifier
from sparsight.optimizer.windows.growth.topology import cascade_network, nguyen_widrow
from sparsight.runtime.media.images import sample_file

TABLE_1 = {
    (551, False): [2314, 3930, 5562, 7210],
    (662, False): [3018, 5050, 7098, 9162],
    (773, False): [3850, 6362, 8890, 11434],
    (551, True): [1514, 2482, 3466, 4466],
    (662, True): [1866, 3098, 4346, 5610],
    (773, True): [2282, 3826, 5386, 6962],
}


@pytest.mark.parametrize(("variant", "symmetric"), TABLE_1)
def test_all_weight_counts_of_table_1(variant, symmetric):
    assert [cascade_network(variant, symmetric, layers, 10)[0].connections for layers in range(4)] == TABLE_1[
        variant, symmetric
    ]


@pytest.mark.parametrize("variant", [551, 662, 773])
def test_a_mirrored_picture_mirrors_the_symmetric_hidden_layer(variant):
    network, rng = cascade_network(variant, True, 0, 2)[0], np.random.default_rng(0)
    network = network.with_weights(nguyen_widrow(network, rng)[: -network.units], np.zeros(network.units))
    picture = rng.random((32, 32))
    plain, mirrored = network.sums(np.array([picture.ravel(), picture[:, ::-1].ravel()]))[:, :64].reshape(2, 8, 8)
    assert np.allclose(plain, mirrored[:, ::-1]) and plain.std() > 0.01


def people(first, count, seed):
    """Each LFW crop as a person, under other lights and with noise."""
    rng, faces = np.random.default_rng(seed), np.load(sample_file("lfw_subset.npy"))[first : first + count]
    lights = 1 + 0.4 * (rng.uniform(-1, 1, (count, 40, 2)) @ (np.indices((25, 25)).reshape(2, -1) / 25 - 0.5)).reshape(
        count, 40, 25, 25
    )
    images = np.clip(220 * faces[:, None] * lights + rng.normal(0, 4, lights.shape), 0, 255).astype(np.uint8)
    return Crops.from_arrays(
        images.reshape(-1, 25, 25), np.repeat([f"person {first + index}" for index in range(count)], 40)
    )


def names(model, crops):
    return np.array([Identifier(model).names(image, [0, 0, *image.shape[::-1]])[0] for image in crops.images])


def test_a_grown_run_names_people_rejects_strangers_and_can_be_pruned(tmp_path):
    grown = sparsight.grow(people(0, 10, 0), tmp_path / "grown", symmetric=True, epochs=40)
    assert [member.connections for member in grown.front] == TABLE_1[551, True]
    model, known = sparsight.select(grown), people(0, 10, 1)
    assert (names(model, known) == np.array(known.names)[known.labels]).mean() > 0.85
    assert (names(model, people(20, 10, 2)) == "unknown").mean() > 0.95
    for method in "seeded", "pr":
        pruned = sparsight.optimize(
            people(0, 10, 0),
            tmp_path / method,
            start=model,
            method=method,
            cost="connections",
            population=4,
            generations=12,
            epochs=10,
        )
        assert sparsight.select(pruned, max_error=0.05).network.connections < model.network.connections / 2


def test_a_grown_run_comes_back_with_the_settings_that_are_not_given(tmp_path):
    first = sparsight.grow(people(0, 3, 0), tmp_path, layers=0, epochs=2, split_seed=7)
    assert sparsight.grow(people(0, 3, 0), tmp_path).info.members == first.info.members
    with pytest.raises(sparsight.SparsightError, match="split_seed = 7, not 1"):
        sparsight.grow(people(0, 3, 0), tmp_path, split_seed=1)


def photograph(person, rng):
    image = cv2.resize(
        portrait()[20:240, 110:340], None, fx=(scale := rng.uniform(0.7, 1)), fy=scale, interpolation=cv2.INTER_AREA
    )
    if person:  # a moustache
        cv2.ellipse(
            image, (round(114 * scale), round(116 * scale)), (round(20 * scale), round(4 * scale)), 0, 0, 360, 70, -1
        )
    return np.clip(image * rng.uniform(0.6, 1) + rng.normal(0, 2, image.shape), 0, 255).astype(np.uint8)


def test_photographs_are_enrolled_and_their_faults_named_first(tmp_path):
    rng = np.random.default_rng(0)
    for person, name in enumerate(["plain", "bearded"]):
        (tmp_path / "people" / name).mkdir(parents=True)
        for index in range(12):
            cv2.imwrite(str(tmp_path / f"people/{name}/{index}.png"), photograph(person, rng))
    run_json("grow", tmp_path / "people", "-o", tmp_path / "run", "--set", "layers=1")
    sparsight.select(tmp_path / "run").save(tmp_path / "people.sparsight")
    assert not sparsight.load_model(tmp_path / "people.sparsight").card.features.slopes
    both = np.hstack([photograph(person, np.random.default_rng(5)) for person in (0, 1)])
    found = Detector.load("face-cascade").detect(both)
    assert Identifier.load(tmp_path / "people.sparsight").names(both, found[found.xywh[:, 0].argsort()], 0) == [
        "plain",
        "bearded",
    ]
    cv2.imwrite(str(tmp_path / "people/plain/pair.png"), both)
    (line,) = run_json(
        "demo", "--source", tmp_path / "people/plain/pair.png", "--identify", tmp_path / "people.sparsight"
    )
    assert len(line["labels"]) == 2 and set(line["labels"]) <= {"plain", "bearded", "unknown"}
    (tmp_path / "people/rare").mkdir()
    cv2.imwrite(str(tmp_path / "people/rare/wall.png"), np.zeros((200, 200), np.uint8))
    message = refusal("grow", tmp_path / "people", "-o", tmp_path / "other")
    assert (
        "rare has 1 photos" in message and "wall.png shows no faces" in message and "pair.png shows 2 faces" in message
    )
    assert not (tmp_path / "other").exists()


@needs_shared
def test_yale_b_reaches_99_percent_and_strangers_stay_unknown(tmp_path):
    yale = np.load(SHARED / "identities/yaleb_frontal.npz")
    rows = np.random.default_rng(0).permutation(np.flatnonzero(yale["subject"] <= 10))
    model = sparsight.select(
        sparsight.grow(Crops.from_arrays(yale["images"][rows[:440]], yale["subject"][rows[:440]]), tmp_path / "run")
    )
    assert (
        sparsight.evaluate(model, Crops.from_arrays(yale["images"][rows[440:]], yale["subject"][rows[440:]]))["error"]
        <= 0.01
    )
    strangers = Crops.from_arrays(*(yale[name][yale["subject"] > 10] for name in ("images", "subject")))
    assert (names(model, strangers) != "unknown").mean() <= 0.05
