// The page's one store.
/** @import { PageState } from "./types.js" */

import { kept } from "./kept.js";
import { AT_REST, createStore, playbackControl } from "./viewer.js";

export const store = createStore(
  /** @type {PageState} */ ({
    place: { tab: "unlearn", lesson: "first-run" },
    panels: {},
    upload: "",
    sessions: 1,
    connection: "online",
    pressed: "",
    message: { warning: kept.notice },
    tourStep: null,
    playbacks: { run: AT_REST, lesson: AT_REST },
    section: "",
  }),
);

export const play = {
  run: playbackControl(store, "run"),
  lesson: playbackControl(store, "lesson"),
};
