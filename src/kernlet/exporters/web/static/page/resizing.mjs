// Resizing with the arithmetic of Kernlet's Python, which is that of TensorFlow or of Pillow. A canvas has a filter
// of its own, which gives other scores.
//
// An image is { width, height, channels, data }, with its channels last and its levels from 0 to 255. An axis is
// resized by taps: for each new pixel, the `first` old one that it reads, and the `weights` of those from there on.

const { abs, ceil, floor, fround, max, min } = Math;
const FRACTION = 2 ** 22; // Pillow's weights are whole multiples of one part in so many

export const roundToEven = (value) => (value % 1 === 0.5 ? 2 * Math.round(value / 2) : Math.round(value));
const sequence = (length, item) => Array.from({ length }, (_, index) => item(index));

export function resized(image, { width, height, resize, interpolation, splitsPixels }) {
  if (image.width === width && image.height === height) return image;
  if (resize === "pad") return padded(image, width, height, interpolation);
  let [across, down] = [image.width, image.height];
  if (resize === "crop") [across, down] = [min((down * width) / height, across), min((across * height) / width, down)];
  const window = [
    [across, image.width],
    [down, image.height],
  ].map(([wanted, whole]) => {
    const length = splitsPixels ? wanted : max(floor(wanted), 1),
      spare = (whole - length) / 2;
    return { start: splitsPixels ? spare : floor(spare), length };
  });
  return resampled(image, window, [width, height], interpolation);
}

/** Among black bars, rounded as tf.image.resize_with_pad rounds. */
function padded(image, width, height, interpolation) {
  const ratio = max(fround(image.width / width), fround(image.height / height)),
    { channels } = image;
  const sides = [image.width, image.height].map((side) => fround(side / ratio));
  const [left, top] = [width, height].map((room, axis) => max(floor(fround(room - sides[axis]) / 2), 0));
  const window = [image.width, image.height].map((length) => ({ start: 0, length }));
  const inner = resampled(
    image,
    window,
    sides.map((side) => max(floor(side), 1)),
    interpolation,
  );
  const data = new Float32Array(width * height * channels),
    length = inner.width * channels;
  for (let row = 0; row < inner.height; row++) {
    data.set(inner.data.subarray(row * length, (row + 1) * length), ((top + row) * width + left) * channels);
  }
  return { width, height, channels, data };
}

/** `window` and `size` each have the horizontal axis, then the vertical. */
function resampled(image, window, size, interpolation) {
  const [method, library] = interpolation.split("-").reverse(),
    whole = [image.width, image.height];
  if (library !== "pillow") {
    const axes = size[0] / window[0].length < size[1] / window[1].length ? [0, 1] : [1, 0]; // for the least memory
    return axes.reduce((image, axis) => {
      const taps = tensorFlowTaps(method, window[axis].length, size[axis], library === "tfjs" ? 0 : 0.5);
      return weighted(image, axis, taps, window[axis], (sum) => sum);
    }, image);
  }
  const hasAlpha = image.channels === 4 && method !== "nearest";
  // Each pass rounds to bytes, so their order matters. This is the one that Pillow 13 takes.
  const axes = whole[1] - size[1] > max(2 * (whole[0] - size[0]), 0) ? [1, 0] : [0, 1];
  const result = axes.reduce(
    (image, axis) => {
      const taps = pillowTaps(method, whole[axis], size[axis], window[axis]);
      return weighted(image, axis, taps, { start: 0, length: whole[axis] }, (sum) =>
        min(max(floor(sum + 0.5), 0), 255),
      );
    },
    hasAlpha ? withAlpha(image, (level, alpha) => Math.round((level * alpha) / 255)) : image,
  );
  return hasAlpha
    ? withAlpha(result, (level, alpha) => (alpha ? min(floor((255 * level) / alpha), 255) : level))
    : result;
}

function withAlpha(image, change) {
  return { ...image, data: image.data.map((level, at, data) => (at % 4 < 3 ? change(level, data[at | 3]) : level)) };
}

/** The taps count from the window's start, and one outside the window stands for the nearest inside. */
function weighted(image, axis, taps, { start, length }, rounded) {
  const { width, height, channels, data } = image;
  const [lines, old, step] = axis ? [1, height, width * channels] : [height, width, channels];
  const result = new Float32Array(lines * taps.length * step);
  const reads = taps.map(({ first, weights }) => ({
    weights: Float64Array.from(weights),
    places: Int32Array.from(weights, (_, tap) => min(max(first + tap, 0), length - 1) * step),
  }));
  for (let line = 0, to = 0; line < lines; line++) {
    for (const { weights, places } of reads) {
      for (let offset = 0, from = (line * old + start) * step; offset < step; offset++, from++) {
        let sum = 0;
        for (let tap = 0; tap < weights.length; tap++) sum += weights[tap] * data[from + places[tap]];
        result[to++] = rounded(sum);
      }
    }
  }
  return { ...image, [axis ? "height" : "width"]: taps.length, data: result };
}

const sinc = (x) => (x ? Math.sin(Math.PI * x) / (Math.PI * x) : 1);
const lanczos = (radius) => [radius, (x) => sinc(x) * sinc(x / radius)];

/** Each kernel's radius, and its weight at a smaller distance. */
const KERNELS = {
  box: [0.5, () => 1],
  bilinear: [1, (x) => 1 - x],
  hamming: [1, (x) => sinc(x) * (fround(0.54) + fround(0.46) * Math.cos(Math.PI * x))],
  gaussian: [1.5, (x) => Math.exp(-2 * x * x)],
  bicubic: [2, (x) => (x < 1 ? (1.5 * x - 2.5) * x * x + 1 : -0.5 * (((x - 5) * x + 8) * x - 4))],
  mitchellcubic: [
    2,
    (x) => (x < 1 ? ((7 / 6) * x - 2) * x * x + 8 / 9 : (((-7 / 18) * x + 2) * x - 10 / 3) * x + 16 / 9),
  ],
  lanczos: lanczos(3),
  lanczos3: lanczos(3),
  lanczos5: lanczos(5),
};

/** Over the pixels within reach of `centre`, with the kernel widened by `stretch`. */
function kernelTap(method, centre, stretch, old) {
  const [radius, kernel] = KERNELS[method];
  const first = max(floor(centre - radius * stretch + 0.5), 0),
    stop = min(floor(centre + radius * stretch + 0.5), old);
  const weights = sequence(stop - first, (tap) => {
    const offset = (first + tap - centre + 0.5) * (1 / stretch);
    return abs(offset) < radius || (method === "box" && offset === radius) ? kernel(abs(offset)) : 0;
  });
  const total = weights.reduce((a, b) => a + b, 0);
  return { first, weights: weights.map((weight) => weight / total) };
}

/** In float32 wherever that decides which pixels are read. `shift` is 0.5 where the edges line up. */
function tensorFlowTaps(method, old, count, shift) {
  return sequence(count, (index) => {
    const place = fround((index + shift) * fround(old / count));
    const first = floor(place - shift),
      fraction = fround(fround(place - shift) - first);
    if (method === "nearest") return { first: floor(place), weights: [1] };
    if (method === "bilinear") return { first, weights: [1 - fraction, fraction] };
    if (method === "bicubic") return kernelTap(method, first + roundToEven(fraction * 1024) / 1024 + 0.5, 1, old);
    if (method !== "area") return kernelTap(method, fround((index + 0.5) * fround(1 / fround(count / old))), 1, old);
    const from = floor((index * old) / count); // and the overlaps are in units of 1 / count of a pixel
    const overlap = (pixel) => max(min((index + 1) * old, (pixel + 1) * count) - max(index * old, pixel * count), 0);
    return { first: from, weights: sequence(ceil(old / count) + 1, (tap) => overlap(from + tap) / old) };
  });
}

/** Pillow holds the window's edges in float32. */
function pillowTaps(method, old, count, window) {
  const start = fround(window.start),
    scale = fround(fround(window.start + window.length) - start) / count;
  let place = start + scale / 2;
  return sequence(count, (index) => {
    if (method === "nearest") return { first: floor(index ? (place += scale) : place), weights: [1] };
    const { first, weights } = kernelTap(method, start + (index + 0.5) * scale, max(scale, 1), old);
    return {
      first,
      weights: weights.map((weight) => Math.trunc(weight * FRACTION + Math.sign(weight) / 2) / FRACTION),
    };
  });
}
