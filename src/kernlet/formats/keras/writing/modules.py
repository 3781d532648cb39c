"""The module from which Keras 3 imports each class that a file names."""

# Any other operation is in `numpy`.
OPERATIONS = {
    "core": "Cast ConvertToTensor SaturateCast Scatter ScatterUpdate Slice SliceUpdate StopGradient Unstack",
    "image": "AffineTransform CropImages ExtractPatches PadImages RGBToGrayscale Resize",
    "linalg": "Norm",
    "math": "CDist Erf Erfc ExtractSequences FFT FFT2 IFFT2 IRFFT Logsumexp RFFT Rsqrt STFT SegmentSum TopK",
    "nn": """
        AveragePool BatchNorm Celu Conv DepthToSpace DepthwiseConv DotProductAttention Elu Gelu Glu HardShrink
        HardSigmoid HardSilu HardTanh LayerNorm LeakyRelu LogSigmoid LogSoftmax MaxPool Moments MultiHot
        Normalize OneHot RMSNorm Relu Relu6 Selu SeparableConv Sigmoid Silu SoftShrink Softmax Softplus
        Softsign SpaceToDepth SparsePlus SparseSigmoid Sparsemax Squareplus TanhShrink Threshold
    """,
}
APPLICATIONS = {
    "LayerScale": "convnext",
    "StochasticDepth": "convnext",
    "CustomScaleLayer": "inception_resnet_v2",
}


def module_of(kind: str) -> str:
    if kind.startswith("ops."):
        modules = (
            module for module, names in OPERATIONS.items() if kind.removeprefix("ops.") in names.split()
        )
        return f"keras.src.ops.{next(modules, 'numpy')}"
    return f"keras.src.applications.{APPLICATIONS[kind]}" if kind in APPLICATIONS else "keras.layers"
