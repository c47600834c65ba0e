// What site.py puts into index.html, and the site's one state.

import type * as course from "../types.js";
import type * as viewer from "../../../figures/static/types.js";

export type Recording = { choice: Record<string, string>; view: string; thumbnails: string };
export type Contents = {
  plane: course.PlaneStart;
  lessons: Record<string, course.LessonWords>;
  runs: Recording[];
};
export type State = viewer.ViewerState & {
  address: URLSearchParams; // the part after the #
  run?: viewer.ShownRun;
  trouble: string;
};
export type Store = viewer.Store<State>;
