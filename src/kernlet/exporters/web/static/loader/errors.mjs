// The errors that a program can catch.

export class KernletError extends Error {
  name = this.constructor.name;
}
export class InputError extends KernletError {}
export class ModelFormatError extends KernletError {}
export class BackendUnavailableError extends KernletError {}
export class DeviceError extends KernletError {}

export const indexError = () =>
  new InputError(
    "an index is out of range, or a 64-bit integer has grown past the 32 bits that a bundle gives it. " +
      "In a model, check the input's ids against the size of its Embedding.",
  );
