// The JSON that the viewer is given. cards.py, run_view.py and disk.py make it.

export type Point = [number, number];
export type Role = "shot" | "heldout" | "retained" | "check";
export type Thumbnails = Record<number, { name: string; source: string }>;
export type Button = { label: string; action: string; arguments: object };
export type Cell = string | { text?: string; tone?: string; buttons?: Button[]; subject?: string };
export type Tile = { image: number; lines: string[]; tone: string; bold: number };
// Plotly's own, with the additions that figures/style.py describes.
export type Trace = Record<string, any>;
export type Figure = { data: Trace[]; layout: Record<string, any> };

export type Frame = {
  epoch: number;
  points: Point[];
  seen: number[]; // each picture's predicted class
  chance: number[]; // the probability of that class
  toSeen?: number[]; // the Busemann value to that class
  toOwn?: number[]; // the Busemann value to the true class
  targets?: number[];
  targetNames?: string[];
  toTarget?: number[];
};
export type Group = { role: Role; images: number[]; labels: number[]; frames: Frame[] };
export type Scene = {
  names: string[];
  angles: number[];
  reach: number; // the angle of a name's sector, on either side of it
  concepts: number;
  classes: number; // the names after these are those of the damage check
  stride: number;
  groups: Group[];
};

export type Card = {
  key: string;
  title: string;
  answer?: string;
  caption?: string;
  span?: number;
} & (
  | { choices: { name: string; caption: string; figure: Figure }[] }
  | { scene: Scene; explanation: string }
  | { columns: string[]; rows: Cell[][] }
  | { strips: { heading: string; tiles: Tile[] }[] }
  | { panels: { source: string; label: string; reading: string }[]; verdict: string }
);

export type Score = {
  role: Role;
  label: string;
  images: number;
  pending: number;
  before: number | null;
  values: [epoch: number, accuracy: number, subset: number | null][];
};
export type View = {
  subject: string;
  lastEpoch: number;
  verdict: { headline: string; lead: string; warnings: string[]; notes: string[] } | null;
  summary: string;
  scores: Score[];
  main: Card;
  side: Card[];
  sections: Record<string, Card[]>;
};
export type ShownRun = { view: View; thumbnails: Thumbnails; badge?: string };

export type Playback = {
  mode: "paused" | "playing" | "following";
  clock: number; // the epoch on show, with a fraction between two epochs
  last: number; // the newest epoch that has been computed
  isComplete: boolean; // no more epochs will come
  hasEnded: boolean; // the end has been on show at least once
  seconds: number; // for a whole run
};
export type PlaybackEvent =
  | { type: "begin"; isPlayed: boolean }
  | { type: "extend"; last: number; isComplete: boolean }
  | { type: "tick"; seconds: number }
  | { type: "seek"; clock: number }
  | { type: "pace"; seconds: number }
  | { type: "toggle" | "skip" };
export type ViewerState = { playbacks: Record<string, Playback>; section: string };

export type Store<State> = {
  get(): State;
  update(change: Partial<State>): void;
  watch<Part>(select: (state: State) => Part, draw: (part: Part) => void): void;
};
