// Runs the npm packages that the tasks replace: a JSON request on each line of stdin, an answer on stdout.
// Arguments: TF.js's backend, and a JSON object with the file of each model.
const fs = require("node:fs");
const path = require("node:path");
const readline = require("node:readline");
const tf = require("@tensorflow/tfjs");
require("@tensorflow/tfjs-backend-wasm");

const [backend, models] = [process.argv[2], JSON.parse(process.argv[3])];
const from = (name) => require(`@tensorflow-models/${name}`);
const url = (name) => `https://models.invalid/${name}/model.json`;

/** The packages' downloads are answered from the files. Nothing reaches a network. */
tf.env().platform.fetch = async (address) => {
  const parts = new URL(address).pathname.split("/");
  const [name, model] = [parts.at(-1), models[parts.find((part) => part in models)]];
  if (name === "anchors.json") return Response.json(palmAnchors());
  return new Response(fs.readFileSync(name === "model.json" ? model : path.join(path.dirname(model), name)));
};

function palmAnchors() {
  return [[32, 2], [16, 2], [8, 6]].flatMap(([cells, count]) =>
    Array.from({ length: cells * cells * count }, (_, index) => {
      const cell = Math.floor(index / count);
      return { x_center: ((cell % cells) + 0.5) / cells, y_center: (Math.floor(cell / cells) + 0.5) / cells };
    }),
  );
}

async function bodyPix(method, { model, stride }) {
  const net = await from("body-pix").load({ outputStride: stride, multiplier: 0.5, modelUrl: url(model) });
  return (picture) => net[method](picture);
}

// Each gives a function on pictures. Tracking is undone before every call.
const TASKS = {
  async faces({ most }) {
    const net = await from("blazeface").load({ maxFaces: most });
    return (picture) => net.estimateFaces(picture);
  },
  async landmarks({ most }) {
    const options = { maxFaces: most, shouldLoadIrisModel: false };
    const net = await from("face-landmarks-detection").load("mediapipe-facemesh", options);
    return (input) => ((net.pipeline.regionsOfInterest = []), net.estimateFaces({ input, predictIrises: false }));
  },
  async hands() {
    const net = await from("handpose").load();
    return (picture) => ((net.pipeline.regionsOfInterest = []), net.estimateHands(picture));
  },
  async objects({ least }) {
    const net = await from("coco-ssd").load({ modelUrl: url("cocossd") });
    return (picture) => net.detect(picture, 20, least);
  },
  mask: (options) => bodyPix("segmentPerson", options),
  parts: (options) => bodyPix("segmentPersonParts", options),
  people: (options) => bodyPix("segmentMultiPerson", options),
};

async function main() {
  console.log = console.warn = () => {};
  await tf.setBackend(backend);
  const loaded = new Map();
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const { task, options, file, shape, calls } = JSON.parse(line);
    const key = JSON.stringify([task, options]);
    if (!loaded.has(key)) loaded.set(key, await TASKS[task](options));
    const pixels = Int32Array.from(fs.readFileSync(file));
    const seconds = [];
    let result;
    while (seconds.length < Math.max(calls, 1)) {
      const start = performance.now();
      const picture = tf.tensor3d(pixels, shape, "int32");
      result = await loaded.get(key)(picture);
      picture.dispose();
      seconds.push((performance.now() - start) / 1e3);
    }
    const plain = (_, value) => (ArrayBuffer.isView(value) ? Array.from(value) : value);
    process.stdout.write(JSON.stringify(calls ? seconds : result, plain) + "\n");
  }
}

main();
