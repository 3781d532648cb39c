// The errors that a program can catch.

export class KernletError extends Error {
  name = this.constructor.name;
}
export class InputError extends KernletError {}
export class ModelFormatError extends KernletError {}
export class BackendUnavailableError extends KernletError {}
export class DeviceError extends KernletError {}

const ENDLESS_LOOP = 2;

/** For what a kernel left in the error word. */
export const kernelFailure = (code) =>
  new InputError(
    code === ENDLESS_LOOP
      ? "a loop of the model does not end on this input, and was stopped."
      : "an index is out of range, or a 64-bit integer has grown past the 32 bits that a bundle gives it. " +
          "In a model, check the input's ids against the size of its Embedding.",
  );
