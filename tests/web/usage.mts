// The documented ways to use a bundle, for the TypeScript compiler to check against its types.
import { InputError, load, type Model } from "../../src/kernlet/exporters/web/static/loader/kernlet.mjs";

const model: Model = await load({ backend: "auto", threads: 1, onProgress: (share, { total }) => share * total });
const [{ name, shape, data }] = await model.predict([new Float32Array(4)]);
await model.predict({ ids: [[1, 2]], mask: { data: new Uint8Array(2), shape: [1, 2] } });
export const seen: [string, number, number, Error] = [name, shape[0], data[0], new InputError()];
// @ts-expect-error
await model.predict(["text"]);
model.resetState();
model.dispose();
