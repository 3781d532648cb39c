// Checks and converts what is passed to `predict`.

import { ARRAYS, sampleSize, spell } from "./arrays.mjs";
import { InputError } from "./errors.mjs";

export function oneForEach(given, { inputs, aliases }) {
  const names = inputs.map(({ name }) => name);
  if (Array.isArray(given)) {
    if (given.length === names.length && (names.length > 1 || typeof given[0] === "object")) return given;
  } else if (given && typeof given === "object" && !isList(given) && (names.includes("width") || !isPicture(given))) {
    const own = (key) => (names.includes(key) ? key : aliases[key]);
    const byName = new Map(Object.entries(given).map(([key, value]) => [own(key), value]));
    const keys = Object.keys(given);
    if (keys.length === names.length && names.every((name) => byName.has(name))) {
      return names.map((name) => byName.get(name));
    }
    if (!("data" in given)) {
      throw new InputError(`the model's inputs are named ${JSON.stringify(names)}, got ${JSON.stringify(keys)}.`);
    }
  }
  if (names.length === 1) return [given];
  throw new InputError(
    `the model needs ${names.length} inputs, ${JSON.stringify(names)}. Pass a list in that order, or an object by name.`,
  );
}

/** A typed array of the input's dtype. Floats may be rounded; every other conversion must keep the values. */
export function checked(value, spec) {
  const refuse = (text) => new InputError(`input ${JSON.stringify(spec.name)} needs ${text}.`);
  const fits = (shape) =>
    shape.length === spec.shape.length && shape.every((extent, axis) => (spec.shape[axis] ?? extent) === extent);
  let { data, shape } = unwrapped(value, refuse);
  if (typeof data === "number" && !spec.shape.length) data = [data];
  if (shape !== undefined && !(Array.isArray(shape) && fits(shape))) {
    throw refuse(`shape ${spell(spec.shape)}, got ${Array.isArray(shape) ? spell(shape) : shape}`);
  }
  if (Array.isArray(data) && isList(data[0])) {
    const stated = shape;
    for (shape = [data.length]; isList(data[0]); data = data.flatMap((row) => Array.from(row))) {
      if (data.some((row) => !isList(row) || row.length !== data[0].length)) throw refuse("lists of equal lengths");
      shape.push(data[0].length);
    }
    if (!fits(shape) && fits([1, ...shape])) shape.unshift(1); // the outer list was taken for that of the inputs
    if (stated && spell(stated) !== spell(shape)) throw refuse(`its stated shape ${spell(stated)}, got ${spell(shape)}`);
  }
  if (!isList(data)) throw refuse(`an array of numbers, got ${kindOf(data)}`);
  if (shape && !(fits(shape) && sampleSize({ shape }) === data.length)) {
    throw refuse(`shape ${spell(spec.shape)}, got ${spell(shape)} with ${data.length} values`);
  }
  const size = sampleSize(spec);
  if (spec.shape[0] === null ? data.length % size : data.length !== size) {
    const each = spec.shape[0] === null ? " for each sample" : "";
    throw refuse(`shape ${spell(spec.shape)}, which is ${size} values${each}, got ${data.length}`);
  }
  if (!shape && data.length > size && ["Uint8ClampedArray", "Buffer"].includes(data.constructor.name)) {
    throw refuse(
      `${size} values, got ${data.length} in a ${data.constructor.name}, as if they were RGBA pixels or a file. ` +
        "Keep only the channels that the model takes, or pass { data, shape } for a batch",
    );
  }
  const range = spec.dtype === "bool" ? [0, 1] : spec.range;
  if (data instanceof ARRAYS[spec.dtype] && !range) return data;
  const converted = new ARRAYS[spec.dtype](data.length);
  const areWhole = data instanceof Int32Array || data instanceof Uint32Array;
  for (let index = 0; index < data.length; index++) {
    const item = data[index];
    if (typeof item !== "number" && typeof item !== "boolean" && typeof item !== "bigint") {
      throw refuse(`numbers, got ${typeof item === "string" ? JSON.stringify(item) : kindOf(item)}`);
    }
    converted[index] = Number(item);
    const mayRound = spec.dtype === "float32" && typeof item === "number" && !areWhole;
    const isKept = mayRound ? Number.isFinite(converted[index]) || !Number.isFinite(item) : converted[index] == item;
    if (!isKept || (range && (item < range[0] || item > range[1]))) {
      if (spec.range) throw refuse(`whole numbers from ${range.join(" to ")}, got ${item}`);
      throw refuse(`${spec.dtype}, which cannot hold ${item}`);
    }
  }
  return converted;
}

/** The values and their shape. Other libraries' arrays have a `data` too, and may lay it out in another way. */
function unwrapped(value, refuse) {
  if (isPicture(value) || (Array.isArray(value) && isPicture(value[0]))) {
    throw refuse("numbers, got a picture. Pass the channels that the model takes, resized and scaled as in training");
  }
  if (value?.data === undefined) return { data: value };
  const { data, dims, shape = dims, stride, strides = stride, offset, order, fortranOrder, type, dtype = type } = value;
  if (typeof data === "function") {
    throw refuse("values, got a tensor. Pass { data: await tensor.data(), shape: tensor.shape }");
  }
  if (shape === undefined && Object.keys(value).some((key) => !["data", "shape", "name", "dtype"].includes(key))) {
    throw refuse(`{ data, shape }, got { ${Object.keys(value).join(", ")} }`);
  }
  const isStrided = (extent, axis) => extent > 1 && strides[axis] !== sampleSize({ shape: shape.slice(axis + 1) });
  if (offset || fortranOrder || order === "column-major" || (strides && Array.isArray(shape) && shape.some(isStrided))) {
    throw refuse("values in row-major order, got a view with other strides. Pass a contiguous copy");
  }
  if (/float16|f2|int4/.test(dtype) && /^(Ui|I)nt/.test(kindOf(data))) {
    throw refuse(`numbers, got the bits of ${dtype} values. Convert them to float32`);
  }
  return { data, shape };
}

/** An ImageData, a canvas, a video and the like, from any library. */
function isPicture(value) {
  const hasSize = typeof (value?.width ?? value?.displayWidth) === "number";
  return hasSize && value.shape === undefined && (value.data !== undefined || value.constructor !== Object);
}

function kindOf(value) {
  if (value === null) return "null";
  return (typeof value === "object" && value.constructor?.name) || typeof value;
}

function isList(value) {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && !(value instanceof DataView));
}
