"""The tasks on released models, against their npm packages, and on other backends against `cpu`.

python -m tests.tasks.released SHARED [BACKEND...]    # a folder with models/ and pictures/
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from kernlet import tasks
from kernlet.pictures.reading import pixels_of
from tests.tasks.packages import model_files, packages
from tests.tfjs.seeded_cocossd import write_seeded

MOST_PIXELS, LEAST_AGREEMENT = 2, 0.99


def near(name, got, want, most=MOST_PIXELS):
    if len(got) != len(want):
        return False, f"{name}: {len(got)} found, expected {len(want)}"
    distance = max((np.abs(np.subtract(x, y)).max() for x, y in zip(got, want, strict=True)), default=0)
    return distance <= most, f"{name}: {len(got)} found, within {distance:.2g}"


def alike(name, got, want):
    shares = [np.mean(np.ravel(x) == np.ravel(y)) for x, y in zip(got, want, strict=False)]
    share = min(shares, default=1)
    return len(got) == len(
        want
    ) and share >= LEAST_AGREEMENT, f"{name}: {len(got)} of {len(want)}, {share:.3%} agree"


def open_tasks(models, backend="cpu"):
    return {
        "faces": tasks.FaceDetector(models["blazeface"], backend=backend),
        "landmarks": tasks.FaceLandmarker(models["facemesh"], models["blazeface"], backend=backend),
        "hands": tasks.HandLandmarker(models["handskeleton"], models["handdetector"], backend=backend),
        "bodies16": tasks.BodySegmenter(models["bodypix16"], backend=backend),
        "bodies8": tasks.BodySegmenter(models["bodypix8"], backend=backend),
        "handtrack": tasks.ObjectDetector(models["handtrack"], backend=backend),
        "classes": tasks.ImageClassifier(models["mobilenet"], backend=backend),
    }


def against_packages(ask, own, name, pixels):
    faces = [
        [*x["topLeft"], *x["bottomRight"], *np.ravel(x["landmarks"])] for x in ask("faces", pixels, most=10)
    ]
    yield near(f"{name}, faces", [[*x.box, *x.keypoints.ravel()] for x in own["faces"](pixels)], faces)
    # The package also gives a mesh where its own model says that there is no face.
    meshes = [x["scaledMesh"] for x in ask("landmarks", pixels, most=10) if x["faceInViewConfidence"] >= 0.5]
    yield near(f"{name}, landmarks", [np.c_[x.points, x.depths] for x in own["landmarks"](pixels)], meshes)
    hands = [x["landmarks"] for x in ask("hands", pixels)]
    yield near(f"{name}, first hand", [np.c_[x.points, x.depths] for x in own["hands"](pixels)[:1]], hands)
    for stride in (16, 8):
        options, bodies = {"model": f"bodypix{stride}", "stride": stride}, own[f"bodies{stride}"](pixels)
        title, parts = f"{name}, stride {stride}", ask("parts", pixels, **options)
        yield alike(f"{title}, mask", [bodies.mask], [np.array(parts["data"]) >= 0])
        yield alike(f"{title}, parts", [bodies.parts], [parts["data"]])
        poses = [
            [[y["position"]["x"], y["position"]["y"]] for y in x["keypoints"]] for x in parts["allPoses"]
        ]
        yield near(f"{title}, poses", [pose.keypoints for pose in bodies.poses], poses)
        if stride == 16:
            people = [x["data"] for x in ask("people", pixels, **options) if any(x["data"])]
            yield alike(f"{title}, people", [person.mask for person in bodies.people], people)


def against_cocossd(ask, source, pixels):
    for least in (0.5, 0.7):  # the package has one number for both
        want = ask("objects", pixels, least=least)
        got = tasks.ObjectDetector(source, min_score=least, max_overlap=least)(pixels)
        yield (
            bool(want) and [x.label for x in got] == [x["class"] for x in want],
            f"CocoSSD at {least}: labels",
        )
        numbers = [[x.box.left, x.box.top, x.box.width, x.box.height, x.score] for x in got]
        yield near(f"CocoSSD at {least}", numbers, [[*x["bbox"], x["score"]] for x in want], 0.05)


def against_recorded_votes(classifier, folder):
    with np.load(folder / "knn.npz") as recorded:
        features = [classifier.embed(pixels) for pixels in recorded["query_images_uint8"]]
        yield near("embeddings", features, recorded["query_features"], 1e-3)
        neighbours = tasks.KNNClassifier()
        for example, label in zip(recorded["train_features"], recorded["train_labels"], strict=True):
            neighbours.add(example, label)
        votes = [[neighbours.predict(x, k) for x in features] for k in recorded["k"]]
        yield near("KNN labels", [[x.label for x in row] for row in votes], recorded["labels"], 0)
        shares = [[list(x.confidences.values()) for x in row] for row in votes]
        yield near("KNN confidences", shares, recorded["confidences"], 1e-9)


def by_common_sense(own, models, pictures, folder):
    (face,) = own["faces"](pictures["astronaut"])
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(pictures["astronaut"])).save(folder / "turned.jpg", exif=tags, quality=98)
    yield near("a turned file", [x.box for x in own["faces"](folder / "turned.jpg")], [face.box])
    yield own["faces"](pictures["coffee"]) == [], "no face on the coffee"
    for name in ("hands", "handtrack"):
        yield (count := len(own[name](pictures["hands"]))) >= 3, f"{name}: {count} hands"
    # A picture that slides: what is tracked must move with it.
    trackers = {
        "astronaut": tasks.FaceLandmarker(models["facemesh"], models["blazeface"], track=True),
        "hands": tasks.HandLandmarker(models["handskeleton"], models["handdetector"], track=True),
    }
    for name, tracker in trackers.items():
        frames = [tracker(np.roll(pictures[name], 3 * step, 0)) for step in range(8)]
        first, last = ([x.box.centre for x in frames[step]] for step in (1, 7))
        yield near(f"tracking on {name}", np.subtract(last, (0, 18)), first, 8)


def against_cpu(own, other, backend, pictures):
    def numbers(name, task, pixels):
        if name.startswith("bodies"):
            return [pose.keypoints for pose in task(pixels).poses]
        if name == "classes":
            return [[x.index, x.score * 100] for x in task(pixels)] + [
                task.embed(pixels),
                task.activation_map(pixels),
            ]
        return [[*x.box, x.score * 100, *np.ravel(getattr(x, "points", ()))] for x in task(pixels)]

    for name in own:
        pixels = pictures["hands" if "hand" in name else "astronaut"]
        yield near(f"{name} on {backend}", *(numbers(name, x[name], pixels) for x in (other, own)), 0.1)
        if name.startswith("bodies"):
            yield alike(f"{name} on {backend}", *([x[name](pixels).parts] for x in (other, own)))


def checks(shared, backends, folder):
    pictures = {path.stem: pixels_of(path) for path in sorted(shared.glob("pictures/*.jpg"))}
    models = model_files(shared) | {
        "cocossd": write_seeded(shared / "models/cocossd_topology/model.json", folder),
        "handtrack": shared / "models/handtrack_ssd",
        "mobilenet": shared / "models/mobilenet_v1_025",
    }
    own = open_tasks(models)
    with packages("cpu", models) as ask:
        for name, pixels in pictures.items():
            yield from against_packages(ask, own, name, pixels)
        yield from against_cocossd(ask, models["cocossd"], pictures["chelsea"])
    yield from against_recorded_votes(own["classes"], models["mobilenet"])
    yield from by_common_sense(own, models, pictures, folder)
    for backend in backends:
        yield from against_cpu(own, open_tasks(models, backend), backend, pictures)


def main(shared, *backends):
    failures = 0
    with tempfile.TemporaryDirectory() as folder:
        for passed, text in checks(Path(shared), backends, Path(folder)):
            print(f"{'ok  ' if passed else 'FAIL'} {text}", flush=True)
            failures += not passed
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
