// A picture file's pixels as Pillow reads them: upright, and without colour management.

const text = (bytes, start, length) => String.fromCharCode(...bytes.subarray(start, start + length));
const viewOf = (bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/** { width, height, data }, with four bytes for each pixel. */
export async function decodePicture(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const inspect = FORMATS.find(([signature]) => signature.test(text(bytes, 0, 12)))?.[1];
  if (!inspect) throw new Error(`${file.name} is not a JPEG, PNG, WebP, GIF, BMP or AVIF picture. Convert it to PNG.`);
  let facts, bitmap;
  try {
    facts = await inspect(bytes);
    bitmap = await createImageBitmap(new Blob(facts.parts ?? [bytes]), {
      colorSpaceConversion: "none",
      premultiplyAlpha: "none",
    });
  } catch (cause) {
    throw new Error(`${file.name} is damaged, or is too large for this browser.`, { cause });
  }
  try {
    if (facts.hasFrames)
      throw new Error(`${file.name} has several frames. Save one of them, or give it to kernlet run.`);
    if (facts.isDeepGrey)
      throw new Error(`${file.name} has 16 bits, which a browser cuts off. Give it to kernlet run.`);
    const drawn = drawnPixels(bitmap, bitmap.width, bitmap.height);
    return upright(isOpaque(drawn) ? drawn : texturePixels(bitmap, file.name), facts.orientation ?? 1);
  } finally {
    bitmap.close();
  }
}

export function drawnPixels(source, width, height) {
  const pen = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  pen.drawImage(source, 0, 0);
  return pen.getImageData(0, 0, width, height);
}

function isOpaque({ data }) {
  for (let at = 3; at < data.length; at += 4) if (data[at] < 255) return false;
  return true;
}

/** A canvas multiplies colours by their opacity, which loses them. A texture keeps them. */
function texturePixels(bitmap, name) {
  const { width, height } = bitmap,
    data = new Uint8Array(width * height * 4);
  const gl = document.createElement("canvas").getContext("webgl");
  if (gl) {
    const texture = gl.createTexture();
    gl.bindTexture(gl.TEXTURE_2D, texture);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA, gl.RGBA, gl.UNSIGNED_BYTE, bitmap);
    gl.bindFramebuffer(gl.FRAMEBUFFER, gl.createFramebuffer());
    gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, texture, 0);
    gl.readPixels(0, 0, width, height, gl.RGBA, gl.UNSIGNED_BYTE, data);
    const hasFailed = gl.getError();
    gl.getExtension("WEBGL_lose_context")?.loseContext();
    if (!hasFailed) return { width, height, data };
  }
  throw new Error(
    `${name} has transparent parts, which take WebGL to read, and that failed here. Save it without them.`,
  );
}

/** `orientation` is EXIF's, from 1 to 8. */
function upright(picture, orientation) {
  if (!(orientation > 1 && orientation <= 8)) return picture;
  const isTurned = orientation > 4,
    flipsX = [2, 3, 7, 8].includes(orientation),
    flipsY = [3, 4, 6, 7].includes(orientation);
  const [width, height] = isTurned ? [picture.height, picture.width] : [picture.width, picture.height];
  const stored = new Uint32Array(picture.data.buffer);
  const pixels = stored.map((_, index) => {
    const column = index % width,
      row = (index - column) / width;
    const x = isTurned ? row : column,
      y = isTurned ? column : row;
    return stored[(flipsY ? picture.height - 1 - y : y) * picture.width + (flipsX ? picture.width - 1 - x : x)];
  });
  return { width, height, data: new Uint8Array(pixels.buffer) };
}

// What a browser does not tell of a file. Browsers differ in which files they turn upright, so the `parts` to
// decode leave out the EXIF data wherever `orientation` is given.

const FORMATS = [
  [/^\xff\xd8\xff/, inspectJpeg],
  [/^\x89PNG/, inspectPng],
  [/^RIFF.{4}WEBP/s, inspectWebp],
  [/^GIF8/, inspectGif],
  [/^BM/, () => ({})],
  [
    /^.{4}ftypavi[fs]/s,
    (bytes) => ({ hasFrames: text(bytes, 0, Math.min(viewOf(bytes).getUint32(0), 256)).includes("avis") }),
  ],
];

function inspectJpeg(bytes) {
  const segments = [];
  for (let start = 2, end; bytes[start] === 0xff && bytes[start + 1] !== 0xda; start = end) {
    end = bytes[start + 1] === 0xff ? start + 1 : start + 2 + viewOf(bytes).getUint16(start + 2);
    if ([0xe1, 0xe2].includes(bytes[start + 1])) segments.push({ start, end, content: bytes.subarray(start + 4, end) });
  }
  const find = (name) => segments.find(({ content }) => text(content, 0, name.length) === name);
  const index = find("MPF\0");
  return {
    ...withoutExif(bytes, find("Exif\0\0"), find("http://ns.adobe.com/xap/1.0/\0")),
    hasFrames: index && hasViews(index.content.subarray(4)),
  };
}

async function inspectPng(bytes) {
  const chunks = [];
  for (let start = 8, end; start + 12 <= bytes.length && chunks.at(-1)?.kind !== "IEND"; start = end) {
    end = start + 12 + viewOf(bytes).getUint32(start);
    chunks.push({ start, end, kind: text(bytes, start + 4, 4), content: bytes.subarray(start + 8, end - 4) });
  }
  const exif = chunks.find(({ kind }) => kind === "eXIf") ?? fromHex(await textChunk(chunks, "Raw profile type exif"));
  return {
    ...withoutExif(bytes, exif, await textChunk(chunks, "XML:com.adobe.xmp")),
    hasFrames: chunks.some(({ kind }) => kind === "fdAT"), // the data of a frame after the first
    isDeepGrey: bytes[24] === 16 && bytes[25] === 0,
  };
}

/** The last with that keyword, if there is one, with its plain text as the `content`. */
async function textChunk(chunks, keyword) {
  const chunk = chunks.findLast(
    ({ kind, content }) => /^(tEXt|zTXt|iTXt)$/.test(kind) && text(content, 0, keyword.length + 1) === `${keyword}\0`,
  );
  if (!chunk) return undefined;
  const rest = chunk.content.subarray(keyword.length + 1);
  if (chunk.kind === "tEXt") return { ...chunk, content: rest };
  if (chunk.kind === "zTXt") return { ...chunk, content: await inflated(rest.subarray(1)) };
  // After a flag and a method of compression come a language and a translated keyword, each ending in a zero.
  const stored = rest.subarray(rest.indexOf(0, rest.indexOf(0, 2) + 1) + 1);
  return { ...chunk, content: rest[0] ? await inflated(stored) : stored };
}

async function inflated(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** ImageMagick writes three lines of heading, and then the bytes in hexadecimal. */
function fromHex(chunk) {
  if (!chunk) return undefined;
  const digits = new TextDecoder().decode(chunk.content).split("\n").slice(3).join("");
  return { ...chunk, content: Uint8Array.from(digits.match(/\w\w/g) ?? [], (pair) => parseInt(pair, 16)) };
}

function inspectWebp(bytes) {
  const chunks = [],
    length = Math.min(bytes.length, 8 + viewOf(bytes).getUint32(4, true));
  for (let start = 12, end; start + 8 <= length; start = end + (end % 2)) {
    end = start + 8 + viewOf(bytes).getUint32(start + 4, true);
    chunks.push({ start, kind: text(bytes, start, 4), content: bytes.subarray(start + 8, end) });
  }
  const [exif, xmp] = ["EXIF", "XMP "].map((name) => chunks.find(({ kind }) => kind === name));
  return {
    orientation: orientationIn(exif, xmp),
    parts: exif && [bytes.subarray(0, exif.start), "JUNK", bytes.subarray(exif.start + 4)], // the file's length is stored
    hasFrames: chunks.filter(({ kind }) => kind === "ANMF").length > 1,
  };
}

function inspectGif(bytes) {
  const paletteBytes = (flags) => (flags & 0x80 ? 6 << (flags & 7) : 0);
  let frames = 0;
  for (let at = 13 + paletteBytes(bytes[10]); at < bytes.length && bytes[at] !== 0x3b; at++) {
    if (bytes[at] === 0x2c) [frames, at] = [frames + 1, at + 11 + paletteBytes(bytes[at + 9])];
    else if (bytes[at] === 0x21) at += 2;
    else continue;
    while (bytes[at]) at += bytes[at] + 1;
  }
  return { hasFrames: frames > 1 };
}

function withoutExif(bytes, exif, xmp) {
  return {
    orientation: orientationIn(exif, xmp),
    parts: exif && [bytes.subarray(0, exif.start), bytes.subarray(exif.end)],
  };
}

function orientationIn(exif, xmp) {
  const stated = xmp && /tiff:Orientation(?:="|>)(\d)/.exec(new TextDecoder().decode(xmp.content))?.[1];
  return (exif && exifOrientation(exif.content)) ?? Number(stated ?? 1);
}

function exifOrientation(bytes) {
  const field = tiffField(bytes.subarray(text(bytes, 0, 4) === "Exif" ? 6 : 0), 0x112);
  return field?.read(field.at + 8, field.read(field.at + 2, 2) === 4 ? 4 : 2);
}

/** A stereo camera's views are frames. A phone's previews and depth maps are not. */
function hasViews(bytes) {
  const field = tiffField(bytes, 0xb002);
  if (!field) return false;
  const [length, start] = [4, 8].map((offset) => field.read(field.at + offset, 4));
  for (let at = start + 16; at < start + length && at + 16 <= bytes.length; at += 16) {
    if (((field.read(at, 4) >> 16) & 0xff) === 2) return true;
  }
  return false;
}

/** Where a tag's entry is in the first directory, and a reader of numbers in the data's byte order. */
function tiffField(bytes, tag) {
  if (bytes.length < 8) return null;
  const read = (at, size) => viewOf(bytes)[size === 2 ? "getUint16" : "getUint32"](at, bytes[0] === 0x49);
  const directory = read(4, 4);
  for (let entry = 0, at = directory + 2; at + 12 <= bytes.length && entry < read(directory, 2); entry++, at += 12) {
    if (read(at, 2) === tag) return { at, read };
  }
  return null;
}
