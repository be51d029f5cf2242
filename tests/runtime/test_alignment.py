import numpy as np
from support import ROOT, portrait

from sparsight import Detections, Detector, Identifier
from sparsight.runtime.detections import ious
from sparsight.runtime.windows.alignment import CUTTER, aligned

WHOLE_FACE = np.array([[178.5, 64.25, 91.0, 112.5]])  # from the hairline to the chin


def test_a_taller_box_is_cut_as_the_cascade_cuts_it():
    cutter = Detector.load(CUTTER)
    own = cutter.detect(portrait()).xywh
    assert ious(WHOLE_FACE, own) < 0.65 and ious(aligned(portrait(), WHOLE_FACE, cutter), own) > 0.9
    assert ious(aligned(np.zeros((512, 512), np.uint8), WHOLE_FACE, cutter), own) > 0.85


def test_only_another_detectors_boxes_are_cut_again():
    identifier = Identifier.load(ROOT / "tests/released/2/identity.sparsight")
    cut = identifier.faces(portrait(), Detections(np.rint(WHOLE_FACE), np.ones(1)))
    assert abs(cut[0, 2] - cut[0, 3]) <= 1 and ious(identifier.faces(portrait(), WHOLE_FACE), cut) > 0.9
    own = Detector.load(CUTTER).detect(portrait())
    assert np.array_equal(identifier.faces(portrait(), own), own.xywh)
    assert identifier.faces(portrait(), [0, 0, 46, 56]).tolist() == [[0, 0, 46, 56]]
    assert identifier.names(portrait(), own[:0]) == []
