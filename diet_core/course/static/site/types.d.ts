// What site.py puts into index.html, and the site's one state.

import type * as course from "../types.js";
import type * as viewer from "../../../figures/static/types.js";

export type Recording = { choice: Record<string, string>; view: string; thumbnails: string };
export type SiteContents = {
  plane: course.PlaneStart;
  lessons: Record<string, course.LessonWords>;
  oldNumbers: Record<string, string>; // the lessons that older links mean
  runs: Recording[];
};
export type SiteState = viewer.ViewerState & {
  address: URLSearchParams; // the part after the #
  run?: viewer.ShownRun;
  error: string;
};
export type SiteStore = viewer.Store<SiteState>;
