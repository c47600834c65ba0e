// Answers from the cache when the network is off, and adds the headers without which a browser
// allows no threads. downloads.js fills the cache, and reads the large files from it by itself.

const worker = /** @type {any} */ (self);

worker.oninstall = () => worker.skipWaiting();
worker.onactivate = (/** @type {any} */ event) => event.waitUntil(worker.clients.claim());
worker.onfetch = (/** @type {any} */ event) => {
  const { url } = event.request;
  if (url.startsWith(worker.registration.scope) && !url.endsWith(".bin"))
    event.respondWith(answer(event.request));
};

/** @param {Request} request */
async function answer(request) {
  const file = new URL(request.url).pathname.replace(/\/$/, "/index.html");
  const response = await fetch(request).catch(() => caches.match(file));
  if (!response?.ok) return response ?? Response.error();
  const headers = new Headers(response.headers);
  headers.set("Cross-Origin-Opener-Policy", "same-origin");
  headers.set("Cross-Origin-Embedder-Policy", "require-corp");
  return new Response(response.body, { headers });
}
