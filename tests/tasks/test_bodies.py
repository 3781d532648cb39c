import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kernlet import tasks
from kernlet.tasks.poses import EDGES, Fields, find_poses
from tests.tasks import stand_ins
from tests.tasks.stand_ins import BLUE, RED, painted, sigmoid

# Edges lie midway between cells. At a resolution of 1, the model sees these very pixels.
TWO = painted(
    65,
    129,
    (0, 0, 40, 65, RED),
    (88, 0, 129, 65, BLUE),
    (12, 12, 21, 21, (255, 255, 0)),
    (108, 28, 117, 37, (0, 230, 255)),
)
COLUMNS = np.indices((65, 129))[1]
# A logit falls by 8 over 16 pixels, and a probability of 0.7 is a logit of 0.85: 1.7 pixels before the edge.
LEFT, RIGHT = COLUMNS <= 38, COLUMNS >= 90


@pytest.mark.parametrize("resnet", [False, True])
def test_two_people(tmp_path, resnet):
    bodies = tasks.BodySegmenter(stand_ins.body_pix(tmp_path, resnet=resnet), resolution=1)(TWO)
    assert_array_equal(bodies.mask, LEFT | RIGHT)
    assert_array_equal(bodies.parts, np.select([LEFT, RIGHT], [12, 3], -1))
    assert (bodies.PARTS[12], bodies.PARTS[3]) == ("torso_front", "left_upper_arm_back")
    assert_allclose([x.score for x in bodies.poses], sigmoid([3, 8 * 230 / 255 - 5]), atol=1e-5)
    assert_allclose([x.named["left_ankle"] for x in bodies.poses], [(13, 18), (109, 34)], atol=1e-4)
    first, second = bodies.people
    assert (first.box, second.box) == ((0, 0, 39, 65), (90, 0, 129, 65))
    assert_array_equal(first.mask, LEFT)
    assert_array_equal(second.parts, np.where(RIGHT, 3, -1))


def test_long_offsets_say_whose_a_pixel_is(tmp_path):
    (person,) = tasks.BodySegmenter(stand_ins.body_pix(tmp_path, long_offset=9), resolution=1)(TWO).people
    assert person.pose.named["nose"] == pytest.approx((109, 34))
    assert_array_equal(person.mask, LEFT | RIGHT)


@pytest.mark.parametrize("limit", [{"max_people": 1}, {"min_score": 0.93}])
def test_limits(models, limit):
    bodies = tasks.BodySegmenter(models["body_pix"], resolution=1, threshold=0.3, **limit)(TWO)
    assert len(bodies.poses) == 1
    assert_array_equal(bodies.mask, (COLUMNS <= 41) | (COLUMNS >= 87))


def test_the_stride_margins_and_scale_are_undone(tmp_path):
    """With a row above and below, it is 130 by 258: twice the model's 65 by 129, by a stride of 8."""
    picture = painted(128, 258, (0, 0, 100, 128, RED), (60, 58, 70, 68, (255, 255, 0)))
    bodies = tasks.BodySegmenter(stand_ins.body_pix(tmp_path, stride=8))(picture)
    (pose,) = bodies.poses
    assert_allclose(pose.keypoints, [(2 * (32 - 3), 2 * (32 + 2) - 1)] * 17, atol=1e-4)
    assert bodies.mask[20:, :100].all()
    assert not bodies.mask[:, 105:].any()


@pytest.mark.parametrize("root", [0, 15])
def test_a_pose_grows_along_its_edges_from_any_keypoint(root):
    cells = np.c_[np.arange(17) % 5, np.arange(17) // 3]  # row and column
    scores, forward, backward = np.zeros((5, 6, 17)), np.zeros((5, 6, 32)), np.zeros((5, 6, 32))
    scores[*cells.T, range(17)] = np.where(np.arange(17) == root, 0.9, 0.2)
    for edge, (parent, child) in enumerate(EDGES):
        step = (cells[child] - cells[parent]) * 16
        forward[*cells[parent], edge::16], backward[*cells[child], edge::16] = step, -step
    offsets = np.broadcast_to(np.repeat([2.0, -3.0], 17), (5, 6, 34))
    (pose,) = find_poses(Fields(scores, offsets, forward, backward, 16), 5, 0.5)
    assert_array_equal(pose.keypoints, cells[:, ::-1] * 16 + (-3, 2))
    assert pose.score == pytest.approx((0.9 + 16 * 0.2) / 17)
