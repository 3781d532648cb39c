// The WebGPU backend.

import { ARRAYS } from "./arrays.mjs";
import { DeviceError, KernletError, kernelFailure } from "./errors.mjs";
import { decodeWeights } from "./weights.mjs";

const UNIFORM_BYTES = 256;
const RUNS_IN_FLIGHT = 64;
const asWords = (array) => (array instanceof Uint8Array ? Uint32Array.from(array) : array); // WGSL has no bytes

/** A device with its buffers and dispatches. A block is a list of pages, each small enough to bind. */
export class GpuMachine {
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
        if (error[0]) throw kernelFailure(error[0]); // it comes first, so the state stays as it was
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
