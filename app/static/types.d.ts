// The page's one state. The server's share of it is made by `Page.state` in tabs/page.py.

import type * as course from "../../diet_core/course/static/types.js";
import type * as viewer from "../../diet_core/figures/static/types.js";

export type Place = { tab: string; lesson: string };
export type Status = { state: string; text: string; progress?: number | null };
export type List = viewer.Button & { options: { id: string; label: string }[]; value: string };
export type Cards = { cards?: viewer.Card[]; thumbnails?: viewer.Thumbnails };

export type Board<Shown = Cards> = {
  status?: Status;
  refusal?: string; // why the last press started no job
  aside?: string; // the same, if a job was under way
  stop?: viewer.Button;
  isOutdated?: boolean;
  lists?: List[];
  buttons?: viewer.Button[];
  board?: Shown;
};
export type Stage = Board & {
  phase: "recording" | "stored" | "waiting" | "live";
  run: viewer.ShownRun & { id: string; isNew: boolean };
  runs: List;
  link?: { fragment: string; text: string; run: string } | null;
  downloads?: viewer.Button[];
  search?: Board;
  trial?: Board;
  map?: Board;
};
export type LessonState = course.Lesson & { name: string } & Board<course.Lesson["board"]>;
export type Picker = {
  pictures: {
    thumbnails: { id: string; name: string; source: string }[];
    reserved: number;
    notices: string[];
  };
  shots: number;
};

// A live class, from tabs/room.py.
export type Tally = { options: string[]; counts: number[]; firstVote?: number[]; answer?: string };
export type Membership = {
  step: string;
  title: string;
  isInstructor: boolean;
  nickname: string;
  entry: string;
  prediction: { lesson: string; option: string; isAskedAgain: boolean };
  tally: Tally | null;
};
export type Challenge = Board & { rules: string; link: string; targets: List["options"] };
export type Projector = {
  step: string;
  steps: [step: string, title: string][];
  present: number;
  address: string;
  warning: string;
  code: string;
  files: viewer.Button[];
  lists: List[];
  words?: course.LessonWords;
  predicted?: number;
  tally?: Tally | null;
  lesson?: LessonState;
};

export type Panels = Record<string, any> & {
  run?: Stage;
  lesson?: LessonState;
  picker?: Picker | null;
  room?: Membership;
  challenge?: Challenge;
  projector?: Projector;
};

export type Message = { text?: string; warning?: string; canUndo?: boolean };
export type PageState = viewer.ViewerState & {
  place: Place;
  panels: Panels; // of every tab that has been open
  upload: string; // the id of the visitor's pictures
  sessions: number; // how many the server has begun for this page
  connection: "online" | "offline" | "logged out";
  pressed: string; // the kind of job that a press has asked for, until the server answers
  message: Message;
  tourStep: number | null;
};

// What a gr.HTML component gives its script.
export type Shell = {
  element: HTMLElement;
  props: { value: any };
  watch(prop: string, onChange: () => void): void;
  trigger(event: string): void;
  options: any;
};
export type Panel = (shell: Shell) => (Node | string)[];

export type Kept = {
  id: string;
  form?: Record<string, any>;
  session?: string;
  notice?: string;
  key?: string; // the instructor's
  isOnOwn?: boolean; // a student who does not follow the class
  followed?: string; // the step that this page last went to
  drafts?: Record<string, string>; // typed outside the form
};
