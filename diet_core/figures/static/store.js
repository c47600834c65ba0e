// One state that is never changed in place. Whatever is drawn is a function of it.

/** @template State @param {State} state @returns {import("./types.js").Store<State>} */
export function createStore(state) {
  /** @type {(() => void)[]} */
  const watchers = [];
  return {
    get: () => state,
    update(change) {
      state = { ...state, ...change };
      for (const watcher of watchers) watcher();
    },
    // Draws now, and whenever the selected part changes. Arrays are compared item by item.
    watch(select, draw) {
      let drawn = select(state);
      draw(drawn);
      watchers.push(() => {
        const part = select(state);
        if (!isSame(part, drawn)) draw((drawn = part));
      });
    },
  };
}

/** @param {unknown} a @param {unknown} b */
function isSame(a, b) {
  if (!Array.isArray(a) || !Array.isArray(b)) return a === b;
  return a.length === b.length && a.every((item, place) => item === b[place]);
}
