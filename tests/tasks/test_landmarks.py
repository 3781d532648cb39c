"""Faces and hands: anchors, regions and tracking."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernlet import tasks
from tests.tasks import stand_ins
from tests.tasks.stand_ins import BLUE, MIDDLE, RED, UPRIGHT_FACE, UPRIGHT_PALM, painted, sigmoid

# As in the packages, a crop is up to a pixel short, and its turning takes the nearest pixel.
CROP_ERROR = 1.5


def spots(*corners, side=256, colour=RED):
    return painted(side, side, *((x, y, x + 16, y + 16, colour) for x, y in corners))


def middles(found):
    return np.reshape([x.points[MIDDLE] for x in found], (-1, 2))


def assert_follows(found, *corners):
    assert len(found) == len(corners)
    assert_allclose(middles(found), np.reshape(corners, (-1, 2)) + 7.5, atol=CROP_ERROR)


def turned(points, degrees):
    """Clockwise, on a screen."""
    result = np.dot(points, (1, 1j)) * np.exp(1j * np.radians(degrees))
    return np.c_[result.real, result.imag]


def test_anchors_of_both_grids_are_decoded_to_the_picture_s_pixels(ready):
    first, second = ready["faces"](painted(256, 384, (240, 32, 264, 48, RED), (48, 160, 96, 192, BLUE)))
    for face, anchor, logit in ((first, (84, 20), 5), (second, (24, 88), 3)):
        assert_allclose(
            face.box, (np.tile(anchor, 2) + np.array([-15, -14, 17, 10])) * (3, 2, 3, 2), atol=1e-3
        )
        assert_allclose(face.keypoints, np.add(UPRIGHT_FACE, anchor) * (3, 2), atol=1e-3)
        assert face.score == pytest.approx(sigmoid(logit), abs=1e-5)
    assert first.named["mouth"] == pytest.approx((252, 48))


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({}, 2),
        ({"max_overlap": 0.61}, 3),
        ({"max_overlap": 0.59}, 2),
        ({"max_faces": 1}, 1),
        ({"min_score": 0.995}, 0),
    ],
)
def test_limits_of_the_detector(models, options, count):
    """Neighbouring boxes share 24 of their 40 columns."""
    picture = spots((32, 32), (48, 32), (192, 192))
    assert len(tasks.FaceDetector(models["face_detector"], **options)(picture)) == count


@pytest.mark.parametrize("degrees", [0, 35, -120])
def test_a_mesh_is_turned_and_scaled_with_its_face(models, tmp_path, degrees):
    detector = stand_ins.face_detector(tmp_path, turned(UPRIGHT_FACE, degrees))
    (mesh,) = tasks.FaceLandmarker(models["face_mesh"], detector)(spots((160, 64)))
    assert_follows([mesh], (160, 64))
    pattern = stand_ins.FACE_PATTERN
    want = turned(list(pattern.values()), degrees) * (64 * 1.5 / 192)
    assert_allclose(mesh.points[list(pattern)] - mesh.points[MIDDLE], want, atol=1e-3)
    assert_array_equal(mesh.depths, np.arange(468))
    assert mesh.box == (*mesh.points.min(0), *mesh.points.max(0))


@pytest.mark.parametrize("degrees", [0, 70])
def test_every_hand_is_turned_and_scaled_with_its_palm(models, tmp_path, degrees):
    detector = stand_ins.palm_detector(tmp_path, turned(UPRIGHT_PALM, degrees))
    hands = tasks.HandLandmarker(models["hand_skeleton"], detector)(spots((96, 64), (320, 400), side=512))
    hands.sort(key=lambda hand: hand.box.left)
    assert_follows(hands, (96, 64), (320, 400))
    for hand in hands:
        got = np.array([hand.named["wrist"], hand.named["middle_mcp"]]) - hand.points[MIDDLE]
        assert_allclose(got, turned([(0, 70), (0, -30)], degrees) * (32 * 3 / 256), atol=1e-3)


def test_a_find_that_the_second_model_denies_is_dropped(ready):
    picture = painted(256, 256, (32, 32, 64, 64, BLUE))
    assert len(ready["faces"](picture)) == 1
    assert ready["landmarks"](picture) == []


def test_two_finds_that_lead_to_one_face_give_one(models):
    landmarker = tasks.FaceLandmarker(models["face_mesh"], models["face_detector"], max_overlap=1)
    assert_follows(landmarker(spots((64, 64), (80, 64))), (72, 64))


# A spot that straddles four cells is hidden from the detector, so only tracking finds it.
SEEN, HIDDEN, OTHER = (64, 160), (72, 168), (192, 32)


@pytest.fixture
def tracker(models):
    tracker = tasks.FaceLandmarker(models["face_mesh"], models["face_detector"], track=True)
    assert_follows(tracker(spots(SEEN)), SEEN)
    return tracker


def test_tracking_is_off_by_default(ready):
    for name, side in (("landmarks", 256), ("hands", 512)):
        assert_follows(ready[name](spots(SEEN, side=side)), SEEN)
        assert ready[name](spots(HIDDEN, side=side)) == []


def test_tracking_follows_a_face_until_reset(tracker):
    for step in range(8):
        corner = HIDDEN[0] + 16 * step, HIDDEN[1]
        assert_follows(tracker(spots(corner)), corner)
    tracker.reset()
    assert tracker(spots(corner)) == []


def test_tracking_follows_a_hand(models):
    tracker = tasks.HandLandmarker(models["hand_skeleton"], models["palm_detector"], track=True)
    tracker(spots(SEEN, side=512))
    (hand,) = tracker(spots(HIDDEN, side=512))
    assert_follows([hand], HIDDEN)
    assert hand.box.width == pytest.approx(140 * (96 / 256) * 1.65 * 140 / 256, abs=1e-3)


def test_a_loss_starts_a_search_at_once(tracker):
    assert_follows(tracker(spots(OTHER)), OTHER)
    assert tracker(spots()) == []


def test_a_newcomer_is_found_after_five_frames_and_comes_last(tracker):
    assert [len(tracker(spots(SEEN, OTHER))) for _ in range(5)] == [1] * 5
    assert_follows(tracker(spots(SEEN, OTHER)), SEEN, OTHER)


def test_a_frame_of_another_size_ends_tracking(tracker):
    assert tracker(np.pad(spots(HIDDEN), [(0, 256), (0, 256), (0, 0)])) == []


def test_changing_a_result_does_not_move_the_tracker(tracker):
    tracker(spots(SEEN))[0].points[:] /= 256
    assert_follows(tracker(spots(HIDDEN)), HIDDEN)
