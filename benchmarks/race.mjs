// Kernlet and TF.js's wasm backend on one model, in this Node process or page. javascript.py calls these.

const TURN_MILLISECONDS = 60;
const WARM_UP_MILLISECONDS = 1000; // until the engine has optimised the hot functions
const IS_NODE = typeof document === "undefined";

async function startKernlet({ url, name, threads, input }) {
  const { load } = await import(`./bundles/${name}/kernlet.mjs`);
  const model = await load({ backend: "wasm", threads, url: `${url}bundles/${name}/` });
  if (model.threads !== threads) throw new Error(`Kernlet has ${model.threads} threads`);
  return async () => (await model.predict([input])).map(({ data }) => data);
}

async function startTfjs({ url, name, threads, input, shape, isGraph }) {
  let tf = {};
  for (const part of ["core", isGraph ? "converter" : "layers", "backend-wasm"]) {
    if (IS_NODE) {
      tf = { ...tf, ...(await import("node:module")).createRequire(import.meta.url)(`@tensorflow/tfjs-${part}`) };
    } else {
      const src = `node_modules/@tensorflow/tfjs-${part}/dist/tf-${part}.min.js`;
      await new Promise((onload) => document.head.append(Object.assign(document.createElement("script"), { src, onload })));
      tf = { ...globalThis.tf, ...globalThis.tf.wasm };
    }
  }
  tf.enableProdMode();
  tf.setThreadsCount(threads);
  if (threads === 1) tf.env().set("WASM_HAS_MULTITHREAD_SUPPORT", false);
  await tf.setBackend("wasm");
  if (!tf.env().get("WASM_HAS_SIMD_SUPPORT")) throw new Error("TF.js has no SIMD");
  if (threads > 1 && tf.getThreadsCount() !== threads) throw new Error("TF.js has other threads");
  const model = await (isGraph ? tf.loadGraphModel : tf.loadLayersModel)(`${url}models/${name}/model.json`);
  return async () => {
    const x = tf.tensor(input, shape);
    const result = model.predict(x);
    const outputs = result instanceof tf.Tensor ? [result] : Object.values(result);
    const arrays = outputs.map((output) => output.dataSync());
    tf.dispose([x, ...outputs]);
    return arrays;
  };
}

const ENGINES = { kernlet: startKernlet, tfjs: startTfjs };

function withInput(job) {
  const length = job.shape.reduce((size, extent) => size * extent);
  return { ...job, input: Float32Array.from({ length }, (_, index) => Math.sin(index)) };
}

async function turn(predict, milliseconds) {
  await new Promise((resolve) => setTimeout(resolve, 100)); // until the other's threads stop spinning
  await predict();
  let calls = 0;
  const start = performance.now();
  for (; performance.now() - start < milliseconds; calls++) await predict();
  return (performance.now() - start) / calls;
}

/** From before the engine's JavaScript is loaded. */
export async function firstAnswer(job) {
  job = withInput(job);
  const start = performance.now();
  await (await ENGINES[job.engine](job))();
  return performance.now() - start;
}

export async function race(job) {
  job = withInput(job);
  const engines = [await startKernlet(job), await startTfjs(job)];
  const [own, peer] = [await engines[0](), await engines[1]()];
  const errors = own.map((values, output) => {
    const largest = (array) => array.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
    return largest(values.map((value, index) => value - peer[output][index])) / largest(peer[output]);
  });
  const times = [[], []];
  for (const predict of engines) await turn(predict, WARM_UP_MILLISECONDS);
  for (let round = 0; round < job.rounds; round++) {
    for (const side of round % 2 ? [0, 1] : [1, 0]) times[side].push(await turn(engines[side], TURN_MILLISECONDS));
  }
  return { times, error: Math.max(...errors) };
}
