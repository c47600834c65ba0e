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
// What live/live.js adds to a site that trains in the browser.
export type LivePart = {
  tab(recording: viewer.ShownRun): Promise<HTMLElement>;
  // Gives nothing for a lesson that cannot be trained in a browser.
  lessonButton(
    name: string,
    status: HTMLElement,
    show: (board: any) => void,
  ): Promise<{ button: HTMLElement; cancel(): void } | undefined>;
};
