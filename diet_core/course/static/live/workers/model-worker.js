// Runs the exported graphs and the tokenizer, away from the page's thread. model.js calls it.
/** @import { Tensors } from "../types.js" */

const MAX_THREADS = 8;
const OUTPUT_PREFIX = "out_";

/** @type {any} */
let onnx;
/** @type {any} */
let tokenizer;
const sessions = new Map();
let queue = Promise.resolve();

/** @type {Record<string, (message: any) => Promise<unknown>>} */
const actions = { open, run, tokenize };

// One at a time, since the runtime refuses a second call while it is busy.
onmessage = ({ data, ports: [port] }) => {
  queue = queue
    .then(() => actions[data.action](data))
    .then((result) => port.postMessage({ result }))
    .catch((error) => port.postMessage({ error: String(error?.message ?? error) }));
};

/** @param {{graph: string, files: Blob[], runtime: string, binary: Blob}} message */
async function open({ graph, files, runtime, binary }) {
  if (!onnx) {
    onnx = await import(`./${runtime}.js`);
    onnx.env.logLevel = "error";
    onnx.env.wasm.wasmBinary = await binary.arrayBuffer();
    const threads = Math.min(navigator.hardwareConcurrency, MAX_THREADS);
    onnx.env.wasm.numThreads = crossOriginIsolated ? threads : 1;
  }
  if (sessions.has(graph)) return;
  const [own, ...weights] = files;
  const session = await onnx.InferenceSession.create(await own.arrayBuffer(), {
    externalData: weights.map((data, place) => ({ path: String(place), data })),
    executionProviders: [graph.endsWith("webgpu") ? "webgpu" : "wasm"],
    logSeverityLevel: 3,
  });
  sessions.set(graph, session);
}

/** @param {{graph: string, inputs: Tensors}} message */
async function run({ graph, inputs }) {
  const session = sessions.get(graph);
  const feeds = session.inputNames.map((/** @type {string} */ name) => {
    const { type, data, dims } = inputs[name];
    return [name, new onnx.Tensor(type, data, dims)];
  });
  const outputs = Object.entries(await session.run(Object.fromEntries(feeds)));
  return Object.fromEntries(
    outputs.map(([name, { type, data, dims }]) => [
      name.slice(OUTPUT_PREFIX.length),
      { type, data, dims },
    ]),
  );
}

/** @param {{file: Blob, dropped: string[], prompt: string}} message */
async function tokenize({ file, dropped, prompt }) {
  const { Tokenizer } = await import(String(new URL("tokenizers.js", import.meta.url)));
  tokenizer ??= new Tokenizer(JSON.parse(await file.text()), {});
  const { tokens } = tokenizer.encode([...prompt].filter((c) => !dropped.includes(c)).join(""));
  // The model spells a rare letter as its bytes, which this library does not do.
  const asBytes = (token = "") =>
    Array.from(new TextEncoder().encode(token), (byte) =>
      tokenizer.token_to_id(`<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`),
    );
  return tokens.flatMap((token = "") => tokenizer.token_to_id(token) ?? asBytes(token));
}
