"""Teaches a classifier from folders of pictures, one for each class, with a model's embeddings and KNN.

python examples/teach.py MODEL cats dogs --ask photo.jpg --save pets.knn
"""

import argparse
import sys
from pathlib import Path

import kernlet as kl

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="any classifier of pictures, such as a MobileNet")
parser.add_argument("folders", nargs="+", type=Path)
parser.add_argument("--ask", nargs="*", type=Path, default=[], help="pictures to classify")
parser.add_argument("--save", type=Path)
parser.add_argument(
    "--scale", help="the range of pixels that the model was trained with, as in --scale=-1..1"
)
arguments = parser.parse_args()
if len({folder.resolve().name for folder in arguments.folders}) < len(arguments.folders):
    parser.error("each folder's name is a label, so they must all differ")

model = kl.tasks.ImageClassifier(arguments.model, scale=arguments.scale)
if model.scale is None:
    parser.error(
        "the model does not say how it wants pixels: add --scale. `kernlet classify` helps to choose"
    )
neighbours = kl.tasks.KNNClassifier()
for folder in arguments.folders:
    for path in sorted(folder.iterdir()):
        try:
            for frame in kl.tasks.frames(path):
                neighbours.add(model.embed(frame), folder.resolve().name)
        except kl.InputError as problem:
            print(f"Skipped: {problem}", file=sys.stderr)
print(f"Examples: {neighbours.count()}")
if arguments.save:
    neighbours.save(arguments.save)

for path in arguments.ask:
    label, confidences = neighbours.predict(model.embed(path))
    print(f"{path}: {label} ({confidences[label]:.0%})")
