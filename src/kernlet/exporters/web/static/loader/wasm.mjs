// The WebAssembly backend, with its threads.

import { BackendUnavailableError, kernelFailure } from "./errors.mjs";
import { IS_NODE, importNode } from "./probes.mjs";
import { decodeWeights } from "./weights.mjs";

const PAGE_BYTES = 65536;

/** A helper thread. It is sent as text, so it may use no name from outside it. */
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
export class WasmMachine {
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
    if (wasm.error && words[wasm.error / 4]) throw kernelFailure(words[wasm.error / 4]);
    outputs.forEach((array, index) => array.set(at(array, wasm.outputs[index])));
  }

  stop() {
    for (const worker of this.helpers) worker.terminate();
  }
}
