// The demo page. Each new input is a question, which clears the answer and ends the question before it.

import { load } from "./kernlet.mjs";
import { make, outputView, spell, topAnswer } from "./answers.mjs";
import { watchCamera } from "./camera.mjs";
import { decodePicture } from "./decoding.mjs";
import { fitted, preview, scaled } from "./pixels.mjs";
import { readPasted } from "./tables.mjs";

const page = Object.fromEntries([...document.querySelectorAll("[id]")].map((node) => [node.id, node]));
let model, recipe, scalings;
let question = new AbortController();
let shownImage = null,
  isWatching = false;

/** `action` gets a signal, and shows nothing once that is aborted. */
async function ask(action) {
  question.abort();
  const { signal } = (question = new AbortController());
  show({});
  try {
    await action(signal);
  } catch (error) {
    if (!signal.aborted) show({ error: error.message });
  }
}

/** All that depends on the input changes here, at once. */
function show({ image = null, views = [], answers, time, error }) {
  shownImage = image;
  if (image)
    Object.assign(page.canvas, { width: image.width, height: image.height })
      .getContext("2d")
      .putImageData(preview(image), 0, 0);
  page.canvas.hidden = !image;
  page.invitation.hidden = Boolean(image);
  page.results.replaceChildren(...views);
  page.choice.hidden = !answers;
  page.choice.querySelectorAll("td:last-child").forEach((cell, index) => (cell.textContent = answers?.[index] ?? ""));
  page.waiting.hidden = Boolean(views.length || answers);
  Object.assign(page.error, { hidden: !error, textContent: error ?? "" });
  if (model) showFacts(...(time === undefined ? [] : [`${time.toFixed(1)} ms`]));
}

function showFacts(...more) {
  const threads = `${model.threads} thread${model.threads > 1 ? "s" : ""}`;
  const simd = `wasm, ${model.variant.includes("relaxed") ? "relaxed " : ""}SIMD`;
  const facts = [...(model.backend === "webgpu" ? ["WebGPU"] : [simd, threads]), ...more];
  page.facts.replaceChildren(...facts.map((fact) => make("span", {}, fact)));
}

function predictAfresh(inputs) {
  model.resetState();
  return model.predict(inputs);
}

async function answerTo(inputs, samples = []) {
  const start = performance.now();
  const outputs = await predictAfresh(inputs);
  return {
    time: performance.now() - start,
    views: outputs.map((output) => outputView(output, model.demo.labels, samples)),
  };
}

// Pictures

async function answerImage(image, signal) {
  const chosen = page.scaling.value;
  const inputFor = (name) => [scaled(image, scalings[name], recipe, model.inputs[0].dtype)];
  const answerUnder = async (name) => topAnswer(await predictAfresh(inputFor(name)), model.demo.labels);
  const answer = chosen
    ? await answerTo(inputFor(chosen))
    : { answers: await Promise.all(Object.keys(scalings).map(answerUnder)) };
  if (page.scaling.value !== chosen) return answerImage(image, signal);
  if (!signal.aborted) show({ image, ...answer });
}

function openFiles(files) {
  const [file, ...others] = files;
  if (!file) return;
  ask(async (signal) => {
    if (others.length) throw new Error("Give one picture at a time. kernlet run takes many.");
    await answerImage(fitted(await decodePicture(file), recipe), signal);
  });
}

function rescale() {
  const image = shownImage;
  if (image && !isWatching) ask((signal) => answerImage(image, signal));
}

function showCamera(state) {
  const labels = { off: "Use the camera", starting: "Starting the camera…", on: "Stop the camera" };
  Object.assign(page.camera, { textContent: labels[state], disabled: state === "starting" });
  isWatching = state !== "off";
}

function toggleCamera({ detail: clicks }) {
  if (clicks > 1) return; // the second of a double click would undo the first
  if (isWatching) return question.abort();
  ask(async (signal) => {
    showCamera("starting");
    signal.addEventListener("abort", () => showCamera("off"));
    try {
      await watchCamera(
        signal,
        () => showCamera("on"),
        (frame) => answerImage(fitted(frame, recipe), signal),
      );
    } finally {
      if (!signal.aborted) showCamera("off");
    }
  });
}

function offerPictures(picture) {
  // While an export replaces the first release's bundle, this page meets its manifest, whose scaling is a guess.
  const isCrop = picture.resize === "crop";
  const earlier = { scaling: null, interpolation: isCrop ? "pillow-lanczos" : "bilinear", splitsPixels: isCrop };
  recipe = picture.interpolation ? picture : { ...picture, ...earlier };
  scalings = { ...recipe.scalings, ...recipe.candidates };

  page.pictures.hidden = page.numbers.open = false;
  if (!recipe.scaling) page.scaling.append(make("option", { value: "" }, "not known"));
  for (const [name, { sign = "" }] of Object.entries(scalings)) {
    page.scaling.append(make("option", { selected: name === recipe.scaling }, name));
    const button = make("button", { onclick: () => ((page.scaling.value = name), rescale()) }, name);
    page.candidates.append(
      make("tr", {}, ...[button, make("small", {}, sign), ""].map((cell) => make("td", {}, cell))),
    );
  }
  if (recipe.scaling) page.scaling.title = `At first ${recipe.scaling}: ${recipe.reason}`;
  page.scaling.onchange = rescale;
  page.camera.onclick = toggleCamera;
  page.file.onchange = () => {
    openFiles(page.file.files);
    page.file.value = ""; // so that the same file can be chosen again
  };
  // A spreadsheet copies its cells as text and as a picture.
  document.onpaste = ({ target, clipboardData: { files, types } }) => {
    if (!(target instanceof HTMLTextAreaElement && types.includes("text/plain"))) openFiles(files);
  };
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    if (event.dataTransfer.files.length || !(event.target instanceof HTMLTextAreaElement)) event.preventDefault();
    openFiles(event.dataTransfer.files);
  };
}

// Numbers

function example([extent, ...inner], dtype) {
  if (extent === undefined) return Math.random().toFixed(dtype === "float32" ? 2 : 0);
  return `[${Array.from({ length: extent ?? 1 }, () => example(inner, dtype)).join(", ")}]`;
}

function offerNumbers() {
  const forget = () => ask(() => {});
  const fields = model.inputs.map(() =>
    make("textarea", { placeholder: "0.5, 1, -2 …", spellcheck: false, oninput: forget }),
  );
  page.fields.append(
    ...model.inputs.map(({ name, shape }, index) =>
      make("label", {}, `${name} `, make("small", {}, spell(shape)), fields[index]),
    ),
  );
  page.run.onclick = () =>
    ask(async (signal) => {
      const inputs = readPasted(
        fields.map((field) => field.value),
        model.inputs,
      );
      const [{ lines, shape }] = inputs,
        count = model.inputs[0].shape[0] === null ? shape[0] : 0;
      const samples = Array.from({ length: count }, (_, index) =>
        lines ? `Line ${lines[index]}` : `Sample ${index + 1}`,
      );
      const answer = await answerTo(inputs, samples);
      if (!signal.aborted) show(answer);
    });
  page.fill.onclick = () => {
    model.inputs.forEach(({ shape, dtype }, index) => (fields[index].value = example(shape, dtype)));
    forget();
  };
}

await ask(async () => {
  page.name.textContent = "Kernlet";
  model = await load({ onProgress: (fraction) => (page.progress.value = fraction) });
  document.title = page.name.textContent = model.name;
  page.notice.textContent = model.notice;
  showFacts();
  offerNumbers();
  if (model.demo.picture) offerPictures(model.demo.picture);
  document.querySelector("main").hidden = false;
});
page.progress.hidden = true;
