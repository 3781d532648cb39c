"""What older versions of TF Transform wrote. Record it with TensorFlow 2.8: later ones cannot run it."""

import numpy as np

from tests.tensorflow.recording import op_case


@op_case
def quantiles(tf):
    def call(x):
        boundaries = [[1.0, 2.0, 2.0, 5.0], tf.zeros([0])]
        return tf.raw_ops.BoostedTreesBucketize(float_values=[x, x], bucket_boundaries=boundaries)

    return call, np.float32([0, 1, 1.5, 2, 3, 9, np.nan, -np.inf])
