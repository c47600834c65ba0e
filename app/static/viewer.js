// What the page uses of the library's scripts, which also draw reports and the static site.

export * from "../../diet_core/figures/static/dom.js";
export * from "../../diet_core/course/static/lesson.js";
export * from "../../diet_core/figures/static/playback.js";
export { cameraButton } from "../../diet_core/course/static/camera.js";
export { Deck, actionButton } from "../../diet_core/figures/static/cards.js";
export { runPanel } from "../../diet_core/figures/static/run.js";
export { createStore } from "../../diet_core/figures/static/store.js";
export { loadPlotly } from "../../diet_core/figures/static/plot.js";
export { download } from "../../diet_core/figures/static/saving.js";
