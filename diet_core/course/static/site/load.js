// A page opened from file:// may not fetch other files, but it may run them as scripts. So each
// data file is a script that leaves its content, gzipped and in base64, on its script element.

import { make } from "../../../figures/static/dom.js";

/** @param {string} name @returns {Promise<Response>} */
export async function load(name) {
  const script = make("script", { src: `data/${name}.js` });
  await new Promise((resolve, reject) => {
    script.onload = resolve;
    script.onerror = () =>
      reject(new Error(`data/${name}.js could not be read. It has to lie beside index.html.`));
    document.head.append(script);
  }).finally(() => script.remove());
  const bytes = Uint8Array.from(atob(Reflect.get(script, "packed")), (char) => char.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream, { headers: { "Content-Type": "text/javascript; charset=utf-8" } });
}

/** @type {Map<string, any>} */
const loaded = new Map();

/** @param {string} name */
export async function loadJson(name) {
  if (!loaded.has(name)) loaded.set(name, await (await load(name)).json());
  return loaded.get(name);
}

/**
 * Returns what `current` gave before a reload, and saves it for the next.
 * @param {() => object} current
 */
export function keptThroughReload(key = "", current) {
  try {
    const saved = JSON.parse(sessionStorage.getItem(key) ?? "{}");
    addEventListener("pagehide", () => sessionStorage.setItem(key, JSON.stringify(current())));
    return saved;
  } catch {
    return {}; // a frame may be denied storage
  }
}
