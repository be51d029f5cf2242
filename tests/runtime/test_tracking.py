"""Tracks and counts, on boxes whose truth is known."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from support import moving_portrait, portrait

from sparsight import Detections, Detector, SparsightError, Tracker
from sparsight.runtime.detector import BaseDetector
from sparsight.runtime.tracking import tables
from sparsight.runtime.tracking.counter import Counter
from sparsight.runtime.tracking.matching import LEAST_BID
from sparsight.runtime.tracking.stillness import Stillness

SIZE = 640, 480
DOWN_THE_MIDDLE = {"door": (320, 100, 320, 400)}  # facing down the screen, the left hand is at the larger x


def new_tracker(**options):
    model = SimpleNamespace(classes=("person", "car"), thresholds=(0.5, 0.5))
    return Tracker(BaseDetector(model, None), **options)


def person(x, foot=300, score=0.8, class_id=0):
    return [x - 15, foot - 80, 30, 80, score, class_id]


def boxes(*rows):
    table = np.array(rows, float).reshape(-1, 6)
    return Detections(table[:, :4], table[:, 4], class_id=table[:, 5].astype(int))


def ids(tracker, frames):
    return [sorted(tracker.follow(boxes(*frame), SIZE).track.tolist()) for frame in frames]


def events(frames, lines=None, zones=None):
    counter = Counter(new_tracker(), lines, zones)
    happened = []
    for frame in frames:
        counter.tracker.follow(boxes(*frame), SIZE)
        happened += [event.event for event in counter.update()]
    return happened


@pytest.mark.parametrize("every", [1, 4])
def test_a_track_is_confirmed_keeps_its_id_and_ends(every):
    frames, tracker = moving_portrait(40), Tracker(Detector.load("face-cascade"), every=every)
    frames[20] = np.zeros_like(frames[20])
    found = [tracker.update(frame).track.tolist() for frame in frames + [frames[20]] * 5]
    assert found == [[]] * 2 + [[1]] * 41 + [[]] * 2


def test_a_weak_box_on_a_sure_object_starts_no_track():
    xywh = np.array([[0.0, 0, 100, 60], [70, 20, 50, 40], [90, 0, 100, 60]])
    detector = SimpleNamespace(threshold=0.5, detect=lambda *_: Detections(xywh, np.array([0.95, 0.6, 0.6])))
    tracker = Tracker(detector)
    assert [tracker.update(portrait()).xywh.tolist() for _ in range(3)][-1] == xywh[[0, 2]].tolist()


def test_people_who_pass_each_other_unseen_keep_their_ids():
    tracker = new_tracker()
    for step in range(60):
        both = [person(100 + 7 * step), person(520 - 7 * step, 304)]
        found = tracker.follow(boxes(*both[: 0 if 25 < step < 35 else 2]), SIZE)
    assert found.track[np.argsort(found.xywh[:, 0])].tolist() == [2, 1]


@pytest.mark.parametrize("rate", [4, 7, 30, 120])
@pytest.mark.parametrize("sizes_a_second", [0, 1, 3])
def test_one_object_has_one_id_at_any_rate_and_speed(rate, sizes_a_second):
    rng, tracker = np.random.default_rng(0), new_tracker()
    seen = [
        tracker.follow(boxes(person(50 + 80 * sizes_a_second * time + rng.normal())), (4000, 480), time).track.tolist()
        for time in np.arange(0, 6, 1 / rate)
    ]
    assert seen[2:] == [[1]] * (len(seen) - 2)


def test_a_shaken_camera_and_a_fast_car_keep_their_ids():
    for path in 320 + 120 * np.sin(np.arange(100) / 4), 50 + 35 * np.arange(16):
        tracker = new_tracker()
        seen = [tracker.follow(boxes([x, 200, 80, 80, 0.8, 0]), SIZE, frame / 25) for frame, x in enumerate(path)]
        assert {tuple(found.track) for found in seen[2:]} == {(1,)}


def test_weak_boxes_continue_a_track_but_not_for_ever():
    sure, weak = [[person(300)]], [[person(300, score=0.4)]]
    assert ids(new_tracker(), sure * 5 + weak * 6 + sure)[2:] == [[1]] * 10
    assert ids(new_tracker(), sure * 5 + weak * 100 + sure * 3)[25:] == [[]] * 82 + [[2]]
    assert not any(ids(new_tracker(), weak * 50))


def test_raising_the_threshold_removes_a_track():
    tracker = new_tracker()
    assert ids(tracker, [[person(100, score=0.9), person(300, score=0.7)]] * 5)[-1] == [1, 2]
    tracker.threshold = 0.75
    assert ids(tracker, [[person(100, score=0.9), person(300, score=0.7)]] * 12)[-1] == [1]


def test_classes_stay_apart():
    tracker = new_tracker()
    assert ids(tracker, [[person(300)]] * 3 + [[person(300, class_id=1)]] * 5)[-1] == [2]
    assert tracker.follow(boxes(), SIZE).class_id.tolist() == [1]


def test_an_outage_or_a_new_resolution_starts_afresh():
    for size, start in (SIZE, 60), ((800, 600), 0.3):
        tracker = new_tracker()
        for time in 0, 0.1, 0.2:
            tracker.follow(boxes(person(300)), SIZE, time)
        assert [tracker.follow(boxes(person(300)), size, start + 0.1 * n).track.tolist() for n in range(3)][-1] == [2]


def test_a_crowd_of_thousands_is_tracked():
    x, y = (axis.ravel() for axis in np.mgrid[40:7000:80, 100:5000:100])
    tracker = new_tracker()
    for step in range(4):
        found = tracker.follow(boxes(*map(person, x + 5 * step, y)), (8000, 6000))
    assert sorted(found.track) == list(range(1, len(x) + 1)) and len(x) > 4000


@given(st.integers(0, 1000))
def test_the_auction_comes_within_its_bound_of_the_best_assignment(seed):
    rng, tracker = np.random.default_rng(seed), new_tracker()
    places = rng.uniform(250, 400, (12, 2))
    for jitter in 0, 0, 0, 12:
        tracker.follow(boxes(*(person(*place) for place in rng.normal(places, jitter))), SIZE)
    benefits = np.zeros((12, 12))
    for slot, track in enumerate(tracker.tracking.tracks.reshape(-1, tables.TRACK_LENGTH)[:12]):
        for box, benefit in track[tables.TRACK_CHOICES :].reshape(-1, 2):
            benefits[slot, box] += benefit
    owners = tracker.tracking.boxes.reshape(-1, tables.BOX_LENGTH)[:12, tables.BOX_OWNER]
    won = sum(benefits[owner, box] for box, owner in enumerate(owners) if owner >= 0)
    assert won >= benefits[linear_sum_assignment(-benefits)].sum() - 12 * LEAST_BID > 0


def test_boxes_that_make_no_sense_are_refused():
    for row in person(np.nan), person(0, score=2), person(0, class_id=2):
        with pytest.raises(SparsightError, match="boxes must be"):
            new_tracker().follow(boxes(row), SIZE)


def test_checks_between_scans_keep_no_second_track_on_one_object():
    class Converging(BaseDetector):
        objects = (person(300), person(330))

        def detect(self, *_):
            return boxes(*self.objects)

        def refine(self, _, regions, **__):
            nearest = (min(self.objects, key=lambda one, x=x: abs(one[0] - x)) for x in regions[:, 0])
            return boxes(*nearest)

    detector = Converging(new_tracker().detector.model, None)
    tracker, image = Tracker(detector, every=50, skip_unchanged=False), np.zeros(SIZE[::-1], np.uint8)
    assert len([tracker.update(image) for _ in range(5)][-1]) == 2
    detector.objects = (person(315),)
    assert len([tracker.update(image) for _ in range(5)][-1]) == 1


def test_an_unchanged_frame_is_not_scanned_and_who_stands_still_is_kept():
    rng, tracker = np.random.default_rng(0), Tracker(Detector.load("face-cascade"))
    still, scans = moving_portrait(1)[0], 0
    for frame in range(250):
        noisy = (still + rng.integers(-4, 5, still.shape)).clip(0, 255).astype(np.uint8)
        found = tracker.update(noisy, frame / 25)
        scans += tracker.scanned
    assert scans == 10 and found.track.tolist() == [1]


@given(st.integers(0, 300), st.integers(0, 220), st.sampled_from([(240, 320), (240, 320, 3)]))
def test_a_small_faint_object_is_a_change(x, y, shape):
    stillness, frame = Stillness(), np.full(shape, 100, np.uint8)
    assert stillness.changed(frame)
    stillness.keep()
    assert not stillness.changed(frame)
    frame[y : y + 16, x : x + 10] += 30
    assert stillness.changed(frame)


def walk(*places, foot=300):
    """At 5 pixels a frame, through each place in turn."""
    legs = (np.arange(start, end, 5 * np.sign(end - start)) for start, end in itertools.pairwise(places))
    return [[person(x, foot)] for leg in legs for x in leg]


def test_a_foot_crosses_a_line_between_its_ends():
    assert events(walk(200, 400, 200), DOWN_THE_MIDDLE) == ["left", "right"]
    assert events(walk(200, 400), {"door": (320, 400, 320, 100)}) == ["right"]
    assert events(walk(200, 400, foot=420), DOWN_THE_MIDDLE) == []  # only the head passes the line
    upwards = [[person(300, foot)] for foot in range(400, 200, -4)]
    assert events(upwards, {"kerb": (0, 300, 640, 310)}) == ["left"]


def test_loitering_on_a_line_counts_once():
    assert events(walk(200, *[335, 305] * 10, 450), DOWN_THE_MIDDLE) == ["left"]
    assert events(walk(*[305, 335] * 10), DOWN_THE_MIDDLE) == ["left"]


def test_a_crossing_that_was_hidden_is_counted():
    frames = [frame if abs(frame[0][0] - 305) > 25 else [] for frame in walk(200, 400)]
    assert events(frames, DOWN_THE_MIDDLE) == ["left"]


def test_zones_balance_what_enters_and_leaves():
    notched = {"till": [(100, 200), (500, 200), (500, 400), (400, 400), (300, 250), (200, 400), (100, 400)]}
    assert events(walk(50, 600, foot=380), zones=notched) == ["enter", "leave"] * 2
    assert events(walk(120, 180) + [[]] * 50, zones=notched) == ["enter", "leave"]  # appears and vanishes inside
    to_the_edge = {"all": (0, 0, 639, 0, 639, 479, 0, 479)}
    assert events(walk(200, 400, foot=480), zones=to_the_edge) == ["enter"]


@pytest.mark.parametrize("line", [(1, 2, 3), (5, 5, 5, 5), (0.1, 0.5, 0.9, 0.5), (0, 0, np.nan, 9), (0, 0, 1e9, 9)])
def test_a_line_that_cannot_count_is_refused(line):
    with pytest.raises(SparsightError, match="door"):
        Counter(new_tracker(), {"door": line})
