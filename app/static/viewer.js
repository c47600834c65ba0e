// The viewer, as far as the page uses it.

export * from "../../diet_core/reporting/viewer/static/dom.js";
export * from "../../diet_core/reporting/viewer/static/lesson.js";
export * from "../../diet_core/reporting/viewer/static/playback.js";
export { Deck, actionButton } from "../../diet_core/reporting/viewer/static/cards.js";
export { runPanel } from "../../diet_core/reporting/viewer/static/run.js";
export { createStore } from "../../diet_core/reporting/viewer/static/store.js";
export { loadPlotly } from "../../diet_core/reporting/viewer/static/plot.js";
