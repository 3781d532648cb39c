// A model's outputs, as parts of the page.

const SHOWN_CLASSES = 5,
  SHOWN_SAMPLES = 200,
  SHOWN_NUMBERS = 48,
  FEW_NUMBERS = 4;

export const spell = (shape) => shape.map((extent) => extent ?? "any").join(" × ") || "one number";

/** Strings become text nodes, so nothing from a model is ever read as markup. */
export function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** `samples` has a name for each sample of the batch, or is empty if the output is to be shown whole. */
export function outputView(output, labels, samples) {
  const { name, shape, data } = output;
  const view = make("article", {}, make("h3", {}, `${name} `, make("small", {}, spell(shape))));
  const classes = classesOf(output, labels);
  const count = classes || shape[0] === samples.length ? shape[0] : 1,
    size = data.length / count;
  for (let sample = 0; sample < Math.min(count, SHOWN_SAMPLES); sample++) {
    const row = data.subarray(sample * size, (sample + 1) * size);
    if (count > 1)
      view.append(make("small", {}, count === samples.length ? samples[sample] : `Row ${sample + 1} of ${count}`));
    view.append(
      ...(classes ? ranked(row, classes).map(scoreView) : [make("pre", {}, numbersText(row, SHOWN_NUMBERS))]),
    );
  }
  if (count > SHOWN_SAMPLES) view.append(make("small", {}, `The other ${count - SHOWN_SAMPLES} are not shown.`));
  return view;
}

/** In a few words. */
export function topAnswer(outputs, labels) {
  const output = outputs.find((output) => classesOf(output, labels));
  if (!output) {
    const [{ data }] = outputs;
    if (data.length <= FEW_NUMBERS) return numbersText(data, FEW_NUMBERS);
    const best = data.reduce((best, value, index) => (value > data[best] || Number.isNaN(value) ? index : best), 0);
    return `${numbersText(data.subarray(best, best + 1), 1)} at index ${best}`;
  }
  const [{ label, score }] = ranked(output.data.subarray(0, output.shape[1]), classesOf(output, labels));
  return `${score} ${label}`;
}

/** Null, unless the output has a score for each of some classes. */
function classesOf({ shape, data }, labels) {
  if (shape.length !== 2 || !(data instanceof Float32Array) || !data.every(Number.isFinite)) return null;
  const [count, classes] = shape;
  const sums = Array.from({ length: count }, (_, row) =>
    data.subarray(row * classes, (row + 1) * classes).reduce((a, b) => a + b, 0),
  );
  const areShares = classes > 1 && data.every((value) => value >= 0) && sums.every((sum) => Math.abs(sum - 1) < 1e-3);
  if (classes === labels.length) return { areShares, labels };
  return areShares ? { areShares, labels: [] } : null;
}

function ranked(row, { areShares, labels }) {
  const best = [...row.keys()].sort((a, b) => row[b] - row[a]).slice(0, SHOWN_CLASSES);
  return best.map((index) => ({
    label: labels[index] || `class ${index}`,
    score: areShares ? `${(100 * row[index]).toFixed(1)}%` : row[index].toPrecision(4),
    share: Math.max(row[index], 0) / (areShares ? 1 : Math.max(row[best[0]], 1e-9)),
  }));
}

function scoreView({ label, score, share }) {
  const bar = make("div", { className: "bar", style: `--share: ${100 * share}%` });
  return make("div", { className: "score" }, make("span", {}, label), make("b", {}, score), bar);
}

function numbersText(data, most) {
  const shown = Array.from(data.subarray(0, most), (value) =>
    Number.isInteger(value) && Math.abs(value) <= 2 ** 31 ? value : Number(value.toPrecision(6)),
  );
  return shown.join("  ") + (data.length > most ? "  …" : "");
}
