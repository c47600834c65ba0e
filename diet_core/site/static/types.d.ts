// What writing.py puts into index.html, and the site's one state.

import type * as viewer from "../../reporting/viewer/static/types.js";

export type Recording = { choice: Record<string, string>; view: string; thumbnails: string };
export type Contents = {
  plane: viewer.PlaneStart;
  lessons: Record<string, viewer.LessonWords>;
  runs: Recording[];
};
export type State = viewer.ViewerState & {
  address: URLSearchParams; // the part after the #
  run?: viewer.ShownRun;
  trouble: string;
};
export type Store = viewer.Store<State>;
