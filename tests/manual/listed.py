"""The exceptions to the rule that every block of the manual runs in the project's own tests."""

# By its page and some words in it, each block that is not run, and why.
NOT_RUN = {
    (
        "README.md",
        "python3 -m venv",
    ): "It installs. .ci/run runs these lines, and test_claims.py holds it to that",
    ("docs/architecture.md", "→"): "It is a diagram",
    ("docs/contributing.md", "--group gpu"): "It installs, and runs the tests",
    ("docs/performance.md", ""): "Benchmarks install their peers, and need an idle machine",
    ("docs/tensors.md", "git clone"): "It downloads another project's suite",
}

# What the samples call released files, and where those are in the folder that released.py is given.
RELEASED = {
    "blazeface/": "models/blazeface",
    "emotions.h5": "models/k2_mini_xception/fer2013_mini_XCEPTION.102-0.66.hdf5",
    "facemesh/": "models/facemesh",
    "handdetector/": "models/handpose_detector",
    "handskeleton/": "models/handpose_skeleton",
    "mnist_cnn.bin": "models/kerasjs_mnist_cnn/mnist_cnn.bin",
    "mobilenet/": "models/mobilenet_v1_025",
    "photos/": "pictures",
    "teachable/": "models/teachable_h5",
}
