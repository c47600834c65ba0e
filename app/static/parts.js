// The server sends each large part of the state only once. See serving/state.py.

/**
 * Returns the state with each part's value in its place, and notes the parts that it uses.
 * @param {any} node @param {Map<string, unknown>} held @param {Map<string, unknown>} used
 * @returns {any}
 */
export function withParts(node, held, used) {
  if (node === null || typeof node !== "object" || Array.isArray(node)) return node;
  if ("part" in node) {
    used.set(node.part, "value" in node ? node.value : held.get(node.part));
    return used.get(node.part);
  }
  const entries = Object.entries(node).map(([key, child]) => [key, withParts(child, held, used)]);
  return Object.fromEntries(entries);
}
