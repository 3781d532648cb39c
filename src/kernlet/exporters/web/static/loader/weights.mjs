// Expands stored weights into a backend's memory.

import { ARRAYS } from "./arrays.mjs";

export function decodeWeights(file, { offset, count, encoding, columns }, memory, address) {
  if (encoding in ARRAYS) {
    new ARRAYS[encoding](memory, address, count).set(new ARRAYS[encoding](file, offset, count));
    return;
  }
  const values = new Float32Array(memory, address, count);
  if (encoding === "float16") {
    // Moved to their places in a float32, the bits are too small by the difference of the exponents' biases.
    const [halves, bits] = [new Uint16Array(file, offset, count), new Uint32Array(memory, address, count)];
    for (let index = 0; index < count; index++) {
      bits[index] = ((halves[index] & 0x8000) << 16) | ((halves[index] & 0x7fff) << 13);
      values[index] *= 2 ** 112;
    }
  } else {
    const ranges = new Float32Array(file, offset, 2 * columns); // each column's lowest value, then its step
    const levels = new Uint8Array(file, offset + ranges.byteLength, count);
    for (let index = 0; index < count; index++) {
      values[index] = ranges[index % columns] + levels[index] * ranges[columns + (index % columns)];
    }
  }
}
