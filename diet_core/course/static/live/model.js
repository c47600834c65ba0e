// The model in the browser: its graphs, and the features of pictures and embeddings of prompts.
// course/live_graphs.py defines the graphs, with their inputs and outputs.
/** @import { Job, Manifest, Picture, Tensor, Tensors } from "./types.js" */

import { Refusal, openDownloads } from "./downloads.js";
import { drawn } from "./photos.js";

const WORKING_SIDE = 1024; // far above the model's input, far below a modern photo
const WEBGPU_TOLERANCE = 0.02;

/** @param {any} values a number, or a list or table of them @returns {Tensor} */
export function floats(values) {
  const dims = [];
  for (let part = values; part.length !== undefined; part = part[0]) dims.push(part.length);
  const data = Float32Array.from(dims.length > 1 ? values.flat() : dims.length ? values : [values]);
  return { type: "float32", dims, data };
}

/** Returns a number, or a list or table of them. @param {Tensor} tensor @returns {any} */
export function numbers({ data, dims }) {
  const list = Array.from(data, Number);
  if (dims.length < 2) return dims.length ? list : list[0];
  return Array.from({ length: dims[0] }, (_, row) =>
    list.slice(row * dims[1], (row + 1) * dims[1]),
  );
}

/** A GPU that is emulated is slower than WebAssembly. The runtime reaches a GPU through JSPI. */
async function hasWebGpu() {
  const gpu = "Suspending" in WebAssembly && Reflect.get(navigator, "gpu");
  const adapter = gpu && (await gpu.requestAdapter().catch(() => null));
  return Boolean(adapter) && !adapter.info?.isFallbackAdapter;
}

/** @param {Manifest} manifest */
export async function openModel(manifest) {
  const { graphs, texts, tokenShape } = manifest;
  const { blobs, missingBytes, load } = await openDownloads(manifest.sizes);
  let runtime = (await hasWebGpu()) ? "webgpu" : "wasm";
  /** @type {Worker | undefined} */
  let worker;
  /** @type {string | undefined} */
  let visionGraph;
  /** @type {Map<string, Promise<ArrayBuffer>>} each picture's steps and levels, by its thumbnail */
  const features = new Map();
  /** @type {Map<string, number[]>} */
  const embeddings = new Map();

  /** @param {string} action @param {object} message @returns {Promise<any>} */
  function call(action, message) {
    worker ??= new Worker("live/model-worker.js", { type: "module" });
    const { port1, port2 } = new MessageChannel();
    worker.postMessage({ action, ...message }, [port2]);
    return new Promise((resolve, reject) => {
      const fail = () => reject(new Error("its worker stopped"));
      worker?.addEventListener("error", fail, { once: true });
      port1.onmessage = ({ data }) => {
        port1.close();
        worker?.removeEventListener("error", fail);
        return "error" in data ? reject(new Error(data.error)) : resolve(data.result);
      };
    });
  }

  const open = (graph = "") => {
    const files = graphs[graph].map((path) => blobs[path]);
    return call("open", { graph, files, runtime, binary: blobs[manifest.runtimes[runtime]] });
  };

  /** @param {string} graph @param {Tensors} inputs @returns {Promise<Tensors>} */
  async function run(graph, inputs) {
    await open(graph);
    return call("run", { graph, inputs });
  }

  /** Some drivers fail or give wrong numbers, so the GPU has to reproduce a known result first. */
  async function worksOnWebGpu() {
    const dims = manifest.pixelShape;
    const pixels = { type: "float32", dims, data: new Float32Array(dims.reduce((a, b) => a * b)) };
    const result = await run("vision-webgpu", { pixels }).catch(() => undefined);
    const isClose = (value = 0, token = 0) =>
      Math.abs(result?.steps.data[token] / value - 1) < WEBGPU_TOLERANCE;
    return manifest.webgpuCheck.every(isClose);
  }

  /** @param {Blob} photo */
  async function encodePhoto(photo) {
    visionGraph ??= runtime === "webgpu" && (await worksOnWebGpu()) ? "vision-webgpu" : "vision";
    const context = await drawn(photo, WORKING_SIDE);
    const { width, height } = context.canvas;
    const data = new Uint8Array(context.getImageData(0, 0, width, height).data.buffer);
    const pixels = await run("pixels", { rgba: { type: "uint8", dims: [height, width, 4], data } });
    const { steps, levels } = await run(visionGraph, pixels);
    return new Blob([steps.data, levels.data]);
  }

  /** @param {string} prompt */
  async function encodePrompt(prompt) {
    const { file, dropped, padding } = manifest.tokenizer;
    const tokens = await call("tokenize", { file: blobs[file], dropped, prompt });
    const { length } = padding;
    if (tokens.length > length)
      throw new Refusal(`A text is too long for the model to read: “${prompt.slice(0, 60)}…”`);
    const data = Int32Array.from(padding);
    data.set(tokens);
    const { embedding } = await run("text", { ids: { type: "int32", dims: [1, length], data } });
    return numbers(embedding)[0];
  }

  const readFloats = async (path = "") => new Float32Array(await blobs[path].arrayBuffer());
  const isShipped = (prompt = "") => texts.prompts.includes(prompt);

  return {
    manifest,
    blobs,
    missingBytes,
    load,
    open,
    run,
    readFloats,
    device: () => (visionGraph === "vision-webgpu" ? "WebGPU and WebAssembly" : "WebAssembly"),

    /**
     * Returns the files that it takes to measure these.
     * @param {Picture[]} pictures @param {string[]} prompts
     */
    filesFor: (pictures, prompts) => [
      manifest.runtimes[runtime],
      texts.file,
      ...graphs.measure,
      ...pictures.flatMap(
        ({ file }) => file ?? [...graphs.pixels, ...graphs.vision, ...graphs["vision-webgpu"]],
      ),
      ...(prompts.every(isShipped) ? [] : [manifest.tokenizer.file, ...graphs.text]),
    ],

    /** Returns the pictures' `levels` and `steps`. @param {Picture[]} pictures @param {Job} job */
    async features(pictures, { report, signal }) {
      const unknown = pictures.filter(({ source }) => !features.has(source));
      for (const { source, file } of unknown)
        if (file) features.set(source, blobs[file].arrayBuffer());
      const photos = unknown.flatMap(({ source, photo }) => (photo ? [{ source, photo }] : []));
      for (const [done, { source, photo }] of photos.entries()) {
        report(`Encoding picture ${done + 1} of ${photos.length}`, done / photos.length);
        features.set(source, (await encodePhoto(photo)).arrayBuffer());
        signal.throwIfAborted();
      }
      const [tokens, width] = tokenShape;
      const steps = new Float32Array(pictures.length * tokens);
      const levels = new Uint8Array(pictures.length * tokens * width);
      for (const [row, { source }] of pictures.entries()) {
        const bytes = /** @type {ArrayBuffer} */ (await features.get(source));
        steps.set(new Float32Array(bytes, 0, tokens), row * tokens);
        levels.set(new Uint8Array(bytes, 4 * tokens), row * tokens * width);
      }
      return {
        steps: { type: "float32", dims: [pictures.length, tokens, 1], data: steps },
        levels: { type: "uint8", dims: [pictures.length, tokens, width], data: levels },
      };
    },

    /** Returns the prompts' unit embeddings. @param {string[]} prompts @param {Job} job */
    async embed(prompts, { report, signal }) {
      if (!embeddings.size) {
        const data = await readFloats(texts.file);
        const dims = [texts.prompts.length, data.length / texts.prompts.length];
        const rows = numbers({ type: "float32", dims, data });
        texts.prompts.forEach((prompt, row) => embeddings.set(prompt, rows[row]));
      }
      const unknown = prompts.filter((prompt) => !embeddings.has(prompt));
      for (const [done, prompt] of unknown.entries()) {
        report(`Encoding name ${done + 1} of ${unknown.length}`, done / unknown.length);
        embeddings.set(prompt, await encodePrompt(prompt));
        signal.throwIfAborted();
      }
      return prompts.map((prompt) => embeddings.get(prompt) ?? []);
    },

    /** Frees the model's memory after a failure. The next run starts afresh, without the GPU. */
    restart() {
      worker?.terminate();
      [worker, visionGraph, runtime] = [undefined, undefined, "wasm"];
    },
  };
}
