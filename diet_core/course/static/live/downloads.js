// Downloads the model's files, and keeps them and the site for the next visit.
/** @import { Job } from "./types.js" */

/** An error whose message is written for the visitor. */
export class Refusal extends Error {}

const BROKE_OFF =
  "The download broke off. Check the connection and try again: the files that have arrived are " +
  "kept. The recordings still work.";

const address = (path = "") => new URL(path, document.baseURI).href;
// Browsers have no cache over plain HTTP, and may refuse one in a private window.
const openCache = () => globalThis.caches?.open(`diet-lab ${address(".")}`).catch(() => undefined);

export const megabytes = (bytes = 0) => `${Math.ceil(bytes / 1e6)} MB`;

/**
 * Starts the service worker, and stores the site's small files unless this version is there.
 * @param {{version: string, small: string[], large: string[]}} site
 */
export async function keepSite({ version, small, large }) {
  const cache = await openCache();
  if (!cache || !navigator.serviceWorker) return;
  const { serviceWorker } = navigator;
  if (!serviceWorker.controller) {
    const takenOver = new Promise((resolve) => (serviceWorker.oncontrollerchange = resolve));
    await serviceWorker.register("service-worker.js");
    await takenOver;
    // Its headers count from the next load on. A visitor who has begun is not interrupted.
    if (!crossOriginIsolated && !navigator.userActivation?.hasBeenActive) return location.reload();
  }
  if (await cache.match(version)) return;
  await cache.addAll(small.map((path) => new Request(path, { cache: "no-cache" })));
  const current = new Set([...small, ...large].map(address));
  for (const request of await cache.keys()) if (!current.has(request.url)) cache.delete(request);
  await cache.put(version, new Response());
}

/** @param {Record<string, number>} sizes each file's, in bytes */
export async function openDownloads(sizes) {
  const cache = await openCache();
  const stored = new Set((await cache?.keys())?.map(({ url }) => url));
  /** @type {Record<string, Blob>} */
  const blobs = {};

  /** Returns how many bytes of these files have yet to be downloaded. @param {string[]} paths */
  const missingBytes = (paths) =>
    [...new Set(paths)]
      .filter((path) => !blobs[path] && !stored.has(address(path)))
      .reduce((sum, path) => sum + sizes[path], 0);

  /** @param {string} path @param {AbortSignal} signal @param {(bytes: number) => void} count */
  async function download(path, signal, count) {
    const counter = new TransformStream({
      transform(chunk, output) {
        count(chunk.length);
        output.enqueue(chunk);
      },
    });
    const response = await fetch(path, { signal, cache: "no-store" });
    const blob = await new Response(response.body?.pipeThrough(counter)).blob();
    if (!response.ok || blob.size !== sizes[path]) throw new Refusal(BROKE_OFF);
    await cache?.put(path, new Response(blob)).catch(() => {}); // a full disk only costs a download
    return blob;
  }

  /** Puts these files into `blobs`. @param {string[]} paths @param {Job} job */
  async function load(paths, { report, signal }) {
    const total = missingBytes(paths);
    let done = 0;
    const count = (bytes = 0) => {
      done += bytes;
      report(`Downloading: ${Math.floor(done / 1e6)} of ${megabytes(total)}`, done / total);
    };
    const loadOne = async (path = "") => {
      blobs[path] ??= await ((await cache?.match(path))?.blob() ?? download(path, signal, count));
    };
    await Promise.all([...new Set(paths)].map(loadOne)).catch(() => {
      throw new Refusal(BROKE_OFF);
    });
  }
  return { blobs, missingBytes, load };
}
