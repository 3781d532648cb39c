// Typed arrays for a manifest's dtypes and shapes.

export const ARRAYS = { float32: Float32Array, int32: Int32Array, bool: Uint8Array };

export const sampleSize = ({ shape }) => shape.reduce((size, extent) => size * (extent ?? 1), 1);
export const spell = (shape) => `[${shape.map((extent) => extent ?? "batch").join(", ")}]`;
export const zeros = (spec, samples = 1) => new ARRAYS[spec.dtype](samples * sampleSize(spec));
