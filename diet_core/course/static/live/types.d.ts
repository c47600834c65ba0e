// The manifest that course/live.py writes, and a run in the browser. A file is a path in the site.

import type { Role } from "../../../figures/static/types.js";

export type Tensor = { type: string; dims: number[]; data: any };
export type Tensors = Record<string, Tensor>;
export type Rim = { angles: number[]; reach: number };
// A built-in picture has the `file` of its features, and a visitor's has its own `photo`.
export type Picture = { name: string; source: string; file?: string; photo?: Blob };
export type Experiment = {
  label: string;
  graph: string;
  shots: number;
  radius: number; // of the shots in DIET's ball
  values: Record<string, number>; // the graph's inputs that are settings
  adapters: string; // the file of their first values
  prototypes?: string; // the file of random ones
  targets?: number[]; // random ones
  cards: any; // a recording's cards, for their layout and words
};
type Expected = Record<string, [recorded: number, tolerance: number]>;
export type Manifest = {
  logitScale: number;
  tokenShape: [number, number];
  pixelShape: number[];
  webgpuCheck: number[]; // the vision tower's `steps` for a grey picture
  graphs: Record<string, string[]>; // each one's own file, and then those of its weights
  runtimes: Record<string, string>;
  sizes: Record<string, number>;
  texts: { prompts: string[]; file: string; templates: Record<string, string>; things: string[] };
  tokenizer: { file: string; dropped: string[]; padding: number[] };
  adapter: Record<string, string>; // the files of a PEFT adapter, by their names
  pictures: Picture[];
  breeds: Record<string, Record<"shots" | "heldout" | "kept", number[]>>; // among `pictures`
  firstBreed: string;
  breedsRoundTheRim: string[]; // in the order that they have on a recording's disk
  drawings: Record<string, number[]>;
  enoughClasses: number; // with pictures, to do without the drawings
  shotsAmong: number[]; // by the number of a visitor's pictures
  maxNames: number;
  rims: Record<number, Rim>; // by the number of names beside the concept's
  lessonRim: Rim;
  experiments: Record<string, Experiment>;
  methods: Record<string, string>; // each one's experiment, by its title
  controls: Record<string, { title: string; help: string; limits: object }>;
  lessons: Record<string, { explanation: string; runs: Record<string, Expected> }>;
  disagreement: string;
  verdicts: any; // see course/live_verdicts.py
};

// Pictures, with the names that they are matched against. The concept has the label 0.
export type Collection = {
  names: string[];
  prompts: string[];
  pictures: (Picture & { role: Role; label: number })[];
};
// The drawings test for damage where few kept names have pictures.
export type Task = Collection & { drawings?: Collection; rim: Rim };
export type Measured = {
  seen: number[];
  points: [number, number][];
  cosines: number[][];
  probabilities: number[][];
  busemann: number[][];
};
export type Log = Measured & {
  epoch: number;
  step: Record<string, any>; // the losses, the brakes and the transport
  drawings?: Measured;
};
export type Run = {
  task: Task;
  experiment: Experiment;
  texts: number[][];
  logs: Log[];
  edits: [first: Tensor, last: Tensor];
  ending?: "rest" | "epochs" | "stopped";
};
// Work in progress: how it says what it is doing, and how it learns that it is to stop.
export type Job = { report(text: string, share?: number): void; signal: AbortSignal };
export type Model = Awaited<ReturnType<typeof import("./model.js").openModel>>;
