// Runs the Kernlet bundle in this folder: in a page, in a worker, or in Node 20 and later.
// kernlet.d.mts describes the interface.

import { BackendUnavailableError, DeviceError, InputError, KernletError, ModelFormatError } from "./errors.mjs";
import { folderAt, readManifest, readWithWeights } from "./files.mjs";
import { Model } from "./model.mjs";
import { chooseThreads, isSoftware, validates } from "./probes.mjs";
import { WasmMachine } from "./wasm.mjs";
import { GpuMachine } from "./webgpu.mjs";

const RELOADS = 3;

export { BackendUnavailableError, DeviceError, InputError, KernletError, ModelFormatError };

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
