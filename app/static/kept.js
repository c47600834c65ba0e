// What the browser keeps through a reload: the visitor's id, and a copy of the form.
// It is kept for this tab only, so that the next user of a shared computer does not find it.

const KEY = "diet-lab";

export function randomId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @type {import("./types.js").Kept} */
export let kept = { id: randomId() };
try {
  kept = { ...kept, ...JSON.parse(sessionStorage.getItem(KEY) ?? "{}") };
} catch {
  // A frame may be denied storage. The page works on, until it is reloaded.
}
keep({});

/** @param {Partial<typeof kept>} change */
export function keep(change) {
  kept = { ...kept, ...change };
  try {
    sessionStorage.setItem(KEY, JSON.stringify(kept));
  } catch {
    // As above.
  }
}
