// From a picture's RGBA bytes to a model's input. `recipe` is the manifest's demo.picture.

import { resized, roundToEven } from "./resizing.mjs";

/** An image of the model's size and channels. Without an alpha channel, what is transparent becomes white. */
export function fitted({ width, height, data: rgba }, recipe) {
  const { channels } = recipe;
  if (channels === 4) return resized({ width, height, channels, data: rgba }, recipe);
  const data = new Uint8Array(width * height * channels);
  let isWhite = true,
    isEvenlyOpaque = true;
  for (let from = 0, to = 0; from < rgba.length; from += 4) {
    const alpha = rgba[from + 3];
    const red = onWhite(rgba[from], alpha),
      green = onWhite(rgba[from + 1], alpha),
      blue = onWhite(rgba[from + 2], alpha);
    isWhite &&= (red & green & blue) === 255;
    isEvenlyOpaque &&= alpha === rgba[3];
    if (channels === 1) {
      data[to++] = (19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16; // Pillow's grey
    } else {
      data[to++] = red;
      data[to++] = green;
      data[to++] = blue;
    }
  }
  if (isWhite && !isEvenlyOpaque) {
    throw new Error(
      "The picture is white on a transparent ground, so on white nothing is left of it. " +
        "Give it the background that the model knows.",
    );
  }
  return resized({ width, height, channels, data }, recipe);
}

function onWhite(level, alpha) {
  return alpha === 255 ? level : Math.round(255 - ((255 - level) * alpha) / 255);
}

/** `scaling` says what black and white become in each channel. */
export function scaled({ width, height, channels, data }, { black, white, reversed }, { channelsFirst }, dtype) {
  const pixels = width * height,
    values = new Float32Array(data.length);
  for (let channel = 0; channel < channels; channel++) {
    const source = reversed ? 2 - channel : channel,
      step = (white[channel] - black[channel]) / 255;
    const isWhole = dtype !== "float32" && step === 1;
    for (let pixel = 0; pixel < pixels; pixel++) {
      const level = data[pixel * channels + source];
      values[channelsFirst ? channel * pixels + pixel : pixel * channels + channel] =
        black[channel] + step * (isWhole ? Math.min(Math.max(roundToEven(level), 0), 255) : level);
    }
  }
  return values;
}

/** What the model sees, for a canvas. */
export function preview({ width, height, channels, data }) {
  const shown = new ImageData(width, height);
  shown.data.forEach((_, at) => {
    const channel = at % 4,
      pixel = at >> 2;
    shown.data[at] = channel === 3 && channels < 4 ? 255 : data[pixel * channels + Math.min(channel, channels - 1)];
  });
  return shown;
}
