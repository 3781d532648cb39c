// The model that `load` gives, on either backend.

import { sampleSize, zeros } from "./arrays.mjs";
import { InputError, KernletError } from "./errors.mjs";
import { checked, oneForEach } from "./inputs.mjs";

export class Model {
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
    this.#state = this.#manifest.state.map((spec) => zeros(spec).map((zero, at) => spec.first?.[at] ?? zero));
  }

  dispose() {
    this.#machine?.stop();
    this.#machine = null;
  }
}
