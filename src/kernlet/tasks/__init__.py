"""Ready-made vision tasks. Each is called on a picture, and answers in that picture's own pixels."""

from kernlet.pictures.reading import frames
from kernlet.tasks.bodies import Bodies, BodySegmenter, Person
from kernlet.tasks.classification import Category, ImageClassifier
from kernlet.tasks.drawing import draw
from kernlet.tasks.faces import Face, FaceDetector, FaceLandmarker, FaceMesh
from kernlet.tasks.geometry import Box
from kernlet.tasks.hands import Hand, HandLandmarker
from kernlet.tasks.knn import KNNClassifier, Vote
from kernlet.tasks.objects import Detection, ObjectDetector
from kernlet.tasks.poses import Pose
from kernlet.tasks.serialization import as_json

__all__ = [
    "Bodies",
    "BodySegmenter",
    "Box",
    "Category",
    "Detection",
    "Face",
    "FaceDetector",
    "FaceLandmarker",
    "FaceMesh",
    "Hand",
    "HandLandmarker",
    "ImageClassifier",
    "KNNClassifier",
    "ObjectDetector",
    "Person",
    "Pose",
    "Vote",
    "as_json",
    "draw",
    "frames",
]
