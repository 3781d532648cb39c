// What this JavaScript runtime can do.

const USUAL_THREADS = 4; // more rarely help a model of the size that browsers run
export const IS_NODE = Boolean(globalThis.process?.versions?.node) && typeof Worker === "undefined";

/** Whether an instruction that takes three vectors is known here. */
export function validates(opcode) {
  const body = [0, 0x20, 0, 0x20, 0, 0x20, 0, ...opcode, 0x0b];
  const header = [0, 97, 115, 109, 1, 0, 0, 0, 1, 6, 1, 0x60, 1, 0x7b, 1, 0x7b, 3, 2, 1, 0];
  return globalThis.WebAssembly?.validate(new Uint8Array([...header, 10, body.length + 2, 1, body.length, ...body]));
}

/** Such an adapter is many times slower than WebAssembly. */
export function isSoftware({ info, isFallbackAdapter }) {
  const names = `${info?.architecture} ${info?.description}`;
  return info?.isFallbackAdapter || isFallbackAdapter || /swiftshader|llvmpipe|basic render/i.test(names);
}

export async function chooseThreads(asked, most) {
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
export function importNode(name) {
  return import(/* @vite-ignore */ /* webpackIgnore: true */ `node:${name}`);
}
