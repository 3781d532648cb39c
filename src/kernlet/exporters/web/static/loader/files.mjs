// Reads a bundle's files, and checks them against its manifest.

import { ModelFormatError } from "./errors.mjs";
import { importNode } from "./probes.mjs";

const FORMAT_VERSION = 1;

async function read({ base, query, signal }, name, advance) {
  const url = new URL(name, base);
  const chunks = [];
  const take = (chunk) => {
    chunks.push(chunk);
    advance?.(chunk.length);
  };
  try {
    if (url.protocol === "file:" && globalThis.process) {
      take(await (await importNode("fs/promises")).readFile(url));
    } else {
      const response = await fetch(url + query, { cache: "no-cache", signal });
      if (!response.ok) throw new Error(`the server answered ${response.status}`);
      const reader = response.body.getReader();
      for (let part; !(part = await reader.read()).done; ) take(part.value);
    }
  } catch (cause) {
    throw new ModelFormatError(`cannot read ${name} at ${url}: ${cause.message}. Copy the whole folder.`, { cause });
  }
  const bytes = new Uint8Array(chunks.reduce((sum, chunk) => sum + chunk.length, 0));
  chunks.reduce((offset, chunk) => (bytes.set(chunk, offset), offset + chunk.length), 0);
  return bytes;
}

/** Without its slash, a folder would be taken for a file, and the bundle looked for in its parent. */
export function folderAt(url) {
  const folder = new URL(url, globalThis.location?.href ?? import.meta.url);
  if (!/(\/|\.(m?js|json|html))$/.test(folder.pathname)) folder.pathname += "/";
  return folder;
}

export async function readManifest(source) {
  const text = new TextDecoder().decode(await read(source, "manifest.json"));
  let manifest;
  try {
    manifest = JSON.parse(text);
  } catch {}
  if (manifest?.format !== "kernlet-bundle") {
    throw new ModelFormatError("manifest.json is damaged, or is not a Kernlet bundle's. Export the model again.");
  }
  if (!(manifest.version <= FORMAT_VERSION)) {
    throw new ModelFormatError(`manifest.json has version ${manifest.version}. Use the kernlet.mjs that came with it.`);
  }
  return manifest;
}

/** A promise for that file, and one for the weights. */
export function readWithWeights(source, manifest, name, onProgress) {
  const names = [name, manifest.weights.file];
  const total = names.reduce((sum, name) => sum + manifest.files[name].bytes, 0);
  let loaded = 0;
  const advance = (bytes) => {
    if (source.signal.aborted) return;
    const progress = { loaded: (loaded += bytes), total };
    queueMicrotask(() => onProgress?.(Math.min(progress.loaded / total, 1), progress)); // its errors are its own
  };
  return names.map((name) => readChecked(source, name, manifest.files[name], advance));
}

async function readChecked(source, name, expected, advance) {
  const bytes = await read(source, name, advance);
  if (bytes.length !== expected.bytes || adler32(bytes) !== expected.adler32) {
    throw new ModelFormatError(
      `${name} is cut off, damaged or from another export: it has ${bytes.length} of ${expected.bytes} bytes, ` +
        "and fails its checksum. Copy the whole folder again.",
    );
  }
  return bytes;
}

function adler32(bytes) {
  let low = 1;
  let high = 0;
  for (let start = 0; start < bytes.length; start += 2048) {
    // So few bytes cannot carry the sums past 31 bits.
    for (let index = start, stop = Math.min(start + 2048, bytes.length); index < stop; index++) {
      high += low += bytes[index];
    }
    low %= 65521;
    high %= 65521;
  }
  return high * 65536 + low;
}
