// Runs the Kernlet bundle in this folder: in a page, in a worker, or in Node 20 and later.
// kernlet.d.mts describes the interface.

const FORMAT_VERSION = 1;
const USUAL_THREADS = 4; // more rarely help a model of the size that browsers run
const RELOADS = 3;
const PAGE_BYTES = 65536;
const ARRAYS = { float32: Float32Array, int32: Int32Array, bool: Uint8Array };
const IS_NODE = Boolean(globalThis.process?.versions?.node) && typeof Worker === "undefined";

export class KernletError extends Error {
  name = this.constructor.name;
}
export class InputError extends KernletError {}
export class ModelFormatError extends KernletError {}
export class BackendUnavailableError extends KernletError {}
export class DeviceError extends KernletError {}

export async function load({ backend = "auto", threads, onProgress, url = import.meta.url } = {}) {
  if (typeof arguments[0] === "string" || arguments[0] instanceof URL) {
    throw new InputError(`load takes options. For a bundle in another folder, write load({ url: "${arguments[0]}" }).`);
  }
  if (!["auto", "wasm", "webgpu"].includes(backend)) {
    throw new BackendUnavailableError(`this bundle has no backend "${backend}". Choose "wasm", "webgpu" or "auto".`);
  }
  if (threads !== undefined && !(Number.isInteger(threads) && threads >= 1)) {
    throw new InputError(`threads must be a whole number from 1 up, got ${threads}.`);
  }
  const base = url === import.meta.url ? new URL(url) : folderAt(url);
  // A new export removes the files of the manifest that was just read, or that a cache has kept.
  for (let attempt = 0; ; attempt++) {
    const stop = new AbortController();
    const source = { base, signal: stop.signal, query: attempt ? `?fresh=${Math.random().toString(36).slice(2)}` : "" };
    const manifest = await readManifest(source);
    try {
      return await loadBackend(manifest, (name) => readWithWeights(source, manifest, name, onProgress), backend, threads);
    } catch (error) {
      stop.abort();
      if (!(error instanceof ModelFormatError) || attempt === RELOADS) throw error;
    }
  }
}

async function loadBackend(manifest, download, backend, threads) {
  if (backend === "wasm") return loadWasm(manifest, download, threads);

  const adapter = await globalThis.navigator?.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (backend === "webgpu") return loadWebGpu(manifest, download, adapter);
  if (adapter && !isSoftware(adapter) && manifest.webgpu?.file) {
    try {
      return await loadWebGpu(manifest, download, adapter);
    } catch (error) {
      if (!(error instanceof DeviceError)) throw error;
      console.warn(`Kernlet runs on WebAssembly, because ${error.message}`);
    }
  }
  return loadWasm(manifest, download, threads);
}

async function loadWasm(manifest, download, threads) {
  if (!validates([0xfd, 0x52])) {
    throw new BackendUnavailableError("this runtime has no WebAssembly SIMD. Use a newer browser or Node.");
  }
  const choice = await chooseThreads(threads, manifest.wasm.mostThreads);
  const variant = "simd" + (validates([0xfd, 0x85, 0x02]) ? "-relaxed" : "") + (choice.threads > 1 ? "-threads" : "");
  const [code, weights] = download(manifest.wasm.variants[variant]);
  const parts = await Promise.all([code.then(WebAssembly.compile), weights]);
  const machine = await WasmMachine.start(manifest, ...parts, choice.threads);
  return new Model(manifest, machine, { backend: "wasm", variant, ...choice });
}

async function loadWebGpu(manifest, download, adapter) {
  if (!manifest.webgpu?.file) {
    throw new BackendUnavailableError(manifest.webgpu?.refusal ?? "this bundle has no shaders. Export the model again.");
  }
  if (!adapter) {
    throw new BackendUnavailableError(
      'WebGPU is not available here. It needs a recent browser, and a page on https or localhost. Choose "wasm".',
    );
  }
  const [plan, weights] = await Promise.all(download(manifest.webgpu.file));
  const machine = await GpuMachine.start(adapter, JSON.parse(new TextDecoder().decode(plan)), manifest, weights);
  return new Model(manifest, machine, { backend: "webgpu", variant: "wgsl", threads: 1, notice: null });
}

// Probes

/** Whether an instruction that takes three vectors is known here. */
function validates(opcode) {
  const body = [0, 0x20, 0, 0x20, 0, 0x20, 0, ...opcode, 0x0b];
  const header = [0, 97, 115, 109, 1, 0, 0, 0, 1, 6, 1, 0x60, 1, 0x7b, 1, 0x7b, 3, 2, 1, 0];
  return globalThis.WebAssembly?.validate(new Uint8Array([...header, 10, body.length + 2, 1, body.length, ...body]));
}

/** Such an adapter is many times slower than WebAssembly. */
function isSoftware({ info, isFallbackAdapter }) {
  const names = `${info?.architecture} ${info?.description}`;
  return info?.isFallbackAdapter || isFallbackAdapter || /swiftshader|llvmpipe|basic render/i.test(names);
}

async function chooseThreads(asked, most) {
  const cores = IS_NODE ? (await importNode("os")).availableParallelism() : (navigator.hardwareConcurrency ?? 1);
  const threads = Math.min(asked ?? Math.min(cores, USUAL_THREADS), most);
  if (threads === 1 || IS_NODE || (globalThis.crossOriginIsolated !== false && globalThis.SharedArrayBuffer)) {
    return { threads, notice: null };
  }
  const notice =
    "Kernlet runs on one thread, because this page is not cross-origin isolated. For more, serve it with " +
    '"Cross-Origin-Opener-Policy: same-origin" and "Cross-Origin-Embedder-Policy: require-corp".';
  console.warn(notice);
  return { threads: 1, notice };
}

/** By a computed name, which a bundler for browsers leaves alone. */
function importNode(name) {
  return import(/* @vite-ignore */ /* webpackIgnore: true */ `node:${name}`);
}

// Files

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
function folderAt(url) {
  const folder = new URL(url, globalThis.location?.href ?? import.meta.url);
  if (!/(\/|\.(m?js|json|html))$/.test(folder.pathname)) folder.pathname += "/";
  return folder;
}

async function readManifest(source) {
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
function readWithWeights(source, manifest, name, onProgress) {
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

function decodeWeights(file, { offset, count, encoding, columns }, memory, address) {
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

// WebAssembly

/** A helper thread. It is sent as text, so it may use nothing else of this file. */
function help({ module, memory, thread, wake, help }, reply) {
  const { exports } = new WebAssembly.Instance(module, { env: { memory } });
  const words = new Int32Array(memory.buffer, wake, 1);
  reply("ready");
  for (;;) {
    Atomics.wait(words, 0, 0); // returns at once during a run
    exports.help(help, thread, 0, 0);
  }
}

async function newHelper() {
  if (IS_NODE) {
    const source = `import("node:worker_threads").then(({ parentPort: port }) =>
      port.once("message", (job) => (${help})(job, (text) => port.postMessage(text))))`;
    return new (await importNode("worker_threads")).Worker(source, { eval: true });
  }
  const source = `onmessage = (event) => (${help})(event.data, (text) => postMessage(text))`;
  return new Worker((newHelper.url ??= URL.createObjectURL(new Blob([source], { type: "text/javascript" }))));
}

/** The WebAssembly instance with its memory and its threads. The manifest gives every address. */
class WasmMachine {
  helpers = [];

  static async start({ wasm, weights }, module, file, threads) {
    const machine = new WasmMachine();
    const pages = Math.ceil((wasm.scratch + threads * wasm.scratchBytes) / PAGE_BYTES);
    const memory = new WebAssembly.Memory({ initial: pages, maximum: pages, shared: threads > 1 });
    const { exports } = await WebAssembly.instantiate(module, { env: { memory } });
    Object.assign(machine, { wasm, buffer: memory.buffer, words: new Int32Array(memory.buffer), lead: exports.lead });
    for (const [address, words] of wasm.tables) machine.words.set(words, address / 4);
    wasm.constants.forEach((address, index) => decodeWeights(file.buffer, weights.arrays[index], memory.buffer, address));
    exports.lead(wasm.pack, 1, 0, 0);
    machine.words[wasm.threads / 4] = threads;
    try {
      const jobs = Array.from({ length: threads - 1 }, (_, index) => ({ thread: index + 1, module, memory }));
      await Promise.all(jobs.map((job) => machine.addHelper({ ...job, wake: wasm.wake, help: wasm.help })));
    } catch (cause) {
      machine.stop();
      const advice = "Allow blob: workers, or pass threads: 1.";
      throw new BackendUnavailableError(`cannot start a thread: ${cause.message ?? "refused"}. ${advice}`, { cause });
    }
    return machine;
  }

  async addHelper(job) {
    const worker = await newHelper();
    this.helpers.push(worker);
    await new Promise((resolve, reject) => {
      if (IS_NODE) worker.once("message", resolve).once("error", reject);
      else Object.assign(worker, { onmessage: resolve, onerror: reject });
      worker.postMessage(job);
    });
    worker.unref?.(); // Node may exit without a dispose
  }

  /** Each job fills its outputs from its inputs. */
  run(jobs) {
    for (const { inputs, outputs, state } of jobs) this.runOnce([...inputs, ...state], [...outputs, ...state]);
  }

  runOnce(inputs, outputs) {
    const { wasm, words, buffer } = this;
    const at = (array, address) => new array.constructor(buffer, address, array.length);
    inputs.forEach((array, index) => at(array, wasm.inputs[index]).set(array));
    if (wasm.error) words[wasm.error / 4] = 0;
    Atomics.store(words, wasm.wake / 4, 1);
    if (this.helpers.length) Atomics.notify(words, wasm.wake / 4);
    this.lead(wasm.run, wasm.sections, 0, 0);
    Atomics.store(words, wasm.wake / 4, 0);
    if (wasm.error && words[wasm.error / 4]) throw indexError();
    outputs.forEach((array, index) => array.set(at(array, wasm.outputs[index])));
  }

  stop() {
    for (const worker of this.helpers) worker.terminate();
  }
}

// WebGPU

const UNIFORM_BYTES = 256;
const RUNS_IN_FLIGHT = 64;
const asWords = (array) => (array instanceof Uint8Array ? Uint32Array.from(array) : array); // WGSL has no bytes

/** A device with its buffers and dispatches. A block is a list of pages, each small enough to bind. */
class GpuMachine {
  turn = Promise.resolve();

  static async start(adapter, plan, manifest, file) {
    const machine = Object.assign(new GpuMachine(), { plan });
    try {
      machine.device = await adapter.requestDevice();
    } catch (cause) {
      throw new DeviceError(`the GPU cannot be opened: ${cause.message}`, { cause });
    }
    try {
      await machine.checked(() => machine.prepare(manifest.weights.arrays, file));
    } catch (error) {
      machine.stop();
      throw error;
    }
    return machine;
  }

  /** WebGPU reports most faults only to those who ask, and goes on with nothing done. */
  async checked(action) {
    const kinds = ["validation", "internal", "out-of-memory"];
    for (const kind of kinds) this.device.pushErrorScope(kind);
    const failure = await action().then(() => null, (error) => error);
    const reported = await Promise.all(kinds.map(() => this.device.popErrorScope().catch((error) => error)));
    const cause = reported.find(Boolean) ?? failure;
    if (cause instanceof KernletError) throw cause;
    if (cause) throw new DeviceError(`the GPU failed or was lost: ${cause.message} Load the model again.`, { cause });
  }

  /** The start and the size of each page of that many bytes. */
  pages(bytes) {
    const { pageBytes } = this.plan;
    const length = Math.ceil(bytes / pageBytes);
    return Array.from({ length }, (_, page) => [page * pageBytes, Math.min(pageBytes, bytes - page * pageBytes)]);
  }

  async prepare(arrays, file) {
    const { device, plan } = this;
    const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
    const wholeVectors = (bytes) => Math.max(1, Math.ceil(bytes / 16)) * 16;
    this.blocks = plan.blocks.map((bytes) =>
      this.pages(wholeVectors(bytes)).map(([, size]) => device.createBuffer({ size, usage })),
    );
    const pipelines = Promise.all(plan.shaders.map((shader) => this.createPipeline(shader)));
    for (const [block, index] of plan.constants) {
      const values = new (ARRAYS[arrays[index].encoding] ?? Float32Array)(arrays[index].count);
      decodeWeights(file.buffer, arrays[index], values.buffer, 0);
      this.write(block, values);
    }

    // One uniform buffer has a slot for each launch and step.
    const order = [];
    for (const [first, last, , steps] of plan.spans) {
      for (let step = 0; step < steps; step++) {
        for (let launch = first; launch < last; launch++) order.push([launch, step]);
      }
    }
    const words = new Int32Array((Math.max(order.length, 1) * UNIFORM_BYTES) / 4);
    order.forEach(([launch, step], slot) => words.set([0, step, ...plan.launches[launch].words], (slot * UNIFORM_BYTES) / 4));
    const buffer = device.createBuffer({ size: words.byteLength, usage: GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST });
    device.queue.writeBuffer(buffer, 0, words);

    const ready = await pipelines;
    const launches = plan.launches.map(({ shader, bindings, grid }) => {
      const pages = bindings.map(([block, page]) => ({ buffer: this.blocks[block][page] }));
      const entries = [{ buffer, size: UNIFORM_BYTES }, ...pages].map((resource, binding) => ({ binding, resource }));
      const group = device.createBindGroup({ layout: ready[shader].getBindGroupLayout(0), entries });
      return { pipeline: ready[shader], group, grid };
    });
    this.dispatches = order.map(([launch]) => launches[launch]);
  }

  createPipeline({ code, writes }) {
    const { device } = this;
    const storage = writes.map((isWritten) => ({ type: isWritten ? "storage" : "read-only-storage" }));
    const kinds = [{ type: "uniform", hasDynamicOffset: true }, ...storage];
    const entries = kinds.map((buffer, binding) => ({ binding, buffer, visibility: GPUShaderStage.COMPUTE }));
    return device.createComputePipelineAsync({
      layout: device.createPipelineLayout({ bindGroupLayouts: [device.createBindGroupLayout({ entries })] }),
      compute: { module: device.createShaderModule({ code }), entryPoint: "main" },
    });
  }

  write(block, array) {
    const words = asWords(array);
    this.pages(words.byteLength).forEach(([start, size], page) =>
      this.device.queue.writeBuffer(this.blocks[block][page], 0, words, start / 4, size / 4),
    );
  }

  /** Calls take turns, so each copies its inputs first. Only a state makes one job wait for the last. */
  run(jobs) {
    const copied = jobs.map((job) => ({ ...job, inputs: job.inputs.map((array) => array.slice()) }));
    const together = jobs[0]?.state.length ? 1 : RUNS_IN_FLIGHT;
    const done = this.turn.then(() =>
      this.checked(async () => {
        for (let start = 0; start < copied.length; start += together) {
          await Promise.all(copied.slice(start, start + together).map((job) => this.runOnce(job)));
        }
      }),
    );
    this.turn = done.catch(() => {});
    return done;
  }

  async runOnce({ inputs, outputs, state }) {
    const { device, plan } = this;
    [...inputs, ...state].forEach((array, index) => this.write(plan.inputs[index], array));
    const encoder = device.createCommandEncoder();
    const error = new Int32Array(plan.error === null ? 0 : 1);
    this.write(plan.error, error);
    const pass = encoder.beginComputePass();
    this.dispatches.forEach(({ pipeline, group, grid }, slot) => {
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, group, [slot * UNIFORM_BYTES]);
      pass.dispatchWorkgroups(...grid);
    });
    pass.end();

    const blocks = [plan.error, ...plan.outputs];
    const copies = [error, ...outputs, ...state].flatMap((array, index) =>
      this.pages(array.length * 4).map(([start, size], page) => {
        const staging = device.createBuffer({ size, usage: GPUBufferUsage.MAP_READ | GPUBufferUsage.COPY_DST });
        encoder.copyBufferToBuffer(this.blocks[blocks[index]][page], 0, staging, 0, size);
        return { array, start, staging };
      }),
    );
    device.queue.submit([encoder.finish()]);
    try {
      await Promise.all(copies.map(({ staging }) => staging.mapAsync(GPUMapMode.READ)));
      for (const { array, start, staging } of copies) {
        const Words = array instanceof Float32Array ? Float32Array : Int32Array;
        array.set(new Words(staging.getMappedRange()), start / 4);
        if (error[0]) throw indexError(); // it comes first, so the state stays as it was
      }
    } finally {
      for (const { staging } of copies) staging.destroy();
    }
  }

  /** Calls that are under way still finish. */
  stop() {
    this.turn.then(() => this.device.destroy());
  }
}

// The model

const sampleSize = ({ shape }) => shape.reduce((size, extent) => size * (extent ?? 1), 1);
const spell = (shape) => `[${shape.map((extent) => extent ?? "batch").join(", ")}]`;
const zeros = (spec, samples = 1) => new ARRAYS[spec.dtype](samples * sampleSize(spec));
const indexError = () =>
  new InputError(
    "an index is out of range, or a 64-bit integer has grown past the 32 bits that a bundle gives it. " +
      "In a model, check the input's ids against the size of its Embedding.",
  );

class Model {
  #manifest;
  #machine;
  #state;

  constructor(manifest, machine, facts) {
    const { name, inputs, outputs, demo } = structuredClone({ ...manifest, wasm: null });
    Object.assign(this, { name, inputs, outputs, demo, ...facts });
    this.#manifest = manifest;
    this.#machine = machine;
    this.resetState();
  }

  async predict(given) {
    if (!this.#machine) throw new KernletError("this model was disposed. Load it again.");
    const { inputs: specs, outputs: outputSpecs } = this.#manifest;
    const inputs = oneForEach(given, this.#manifest).map((value, index) => checked(value, specs[index]));
    const counts = inputs.map((data, index) => data.length / sampleSize(specs[index]));
    const [count] = counts;
    if (counts.some((other) => other !== count)) {
      throw new InputError(`every input needs the same number of samples, got ${counts.join(" and ")}.`);
    }
    const outputs = outputSpecs.map((spec) => zeros(spec, count));
    const jobs = Array.from({ length: count }, (_, sample) => {
      const part = (data) => data.subarray((data.length / count) * sample, (data.length / count) * (sample + 1));
      return { inputs: inputs.map(part), outputs: outputs.map(part), state: this.#state };
    });
    await this.#machine.run(jobs);
    return outputSpecs.map(({ name, shape }, index) => ({
      name,
      shape: shape.map((extent) => extent ?? count),
      data: outputs[index],
    }));
  }

  resetState() {
    this.#state = this.#manifest.state.map((spec) => zeros(spec));
  }

  dispose() {
    this.#machine?.stop();
    this.#machine = null;
  }
}

function oneForEach(given, { inputs, aliases }) {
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
function checked(value, spec) {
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
