export interface LoadOptions {
  /** "auto", the default, is WebGPU where there is a real GPU, and otherwise WebAssembly. */
  backend?: "auto" | "wasm" | "webgpu";
  /** For WebAssembly. The default is the number of cores, up to 4. A page must be cross-origin isolated to use more than 1. */
  threads?: number;
  /** Called as the code and the weights arrive, with a fraction that ends at 1. */
  onProgress?: (fraction: number, bytes: { loaded: number; total: number }) => void;
  /** The bundle's folder, if this module was moved out of it. */
  url?: string | URL;
}

export interface Spec {
  name: string;
  /** The first extent is null if the model takes any number of samples. */
  shape: (number | null)[];
  dtype: "float32" | "int32" | "bool";
}

export type Values = ArrayLike<number | boolean | bigint> | Values[];
/** Flat in row-major order, or nested. A shape, if given, is checked. A picture, such as an ImageData, is refused. */
export type Input = Values | number | { data: Values; shape?: number[] };

export interface Output {
  name: string;
  shape: number[];
  /** It belongs to the caller. Bools are bytes. */
  data: Float32Array | Int32Array | Uint8Array;
}

export interface Model {
  readonly name: string;
  readonly inputs: Spec[];
  readonly outputs: Spec[];
  readonly backend: "wasm" | "webgpu";
  /** The code that was downloaded, such as "simd-relaxed-threads" or "wgsl". */
  readonly variant: string;
  readonly threads: number;
  /** Why there is only one thread, where there could have been more. */
  readonly notice: string | null;
  /** Takes the inputs in order, or by name. The outputs come in the model's order. */
  predict(inputs: Input[] | Record<string, Input> | Input): Promise<Output[]>;
  /** Sets a stateful model's state back to zeros. */
  resetState(): void;
  /** Ends the threads and lets go of the memory. */
  dispose(): void;
}

export function load(options?: LoadOptions): Promise<Model>;

export class KernletError extends Error {}
export class InputError extends KernletError {}
export class ModelFormatError extends KernletError {}
export class BackendUnavailableError extends KernletError {}
export class DeviceError extends KernletError {}
