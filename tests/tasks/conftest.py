import pytest

from kernlet import tasks
from tests.tasks import stand_ins


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    names = "face_detector face_mesh palm_detector hand_skeleton coco_ssd exported_ssd body_pix classifier"
    return {name: getattr(stand_ins, name)(tmp_path_factory.mktemp(name)) for name in names.split()}


@pytest.fixture(scope="session")
def ready(models):
    """Each task, with its defaults."""
    return {
        "faces": tasks.FaceDetector(models["face_detector"]),
        "landmarks": tasks.FaceLandmarker(models["face_mesh"], models["face_detector"]),
        "hands": tasks.HandLandmarker(models["hand_skeleton"], models["palm_detector"]),
        "objects": tasks.ObjectDetector(models["coco_ssd"]),
        "bodies": tasks.BodySegmenter(models["body_pix"]),
        "classes": tasks.ImageClassifier(models["classifier"], scale="0..1"),
    }
