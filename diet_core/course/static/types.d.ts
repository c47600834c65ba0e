// What answers.py sends for a lesson.

import type {
  Card,
  Playback,
  PlaybackEvent,
  Point,
  Thumbnails,
  View,
} from "../../figures/static/types.js";

export type LessonWords = {
  title: string;
  introduction: string;
  question: string;
  options: string[];
  equation: string;
};
export type PlaneStart = { point: Point; angles: number[]; farthest: number; turns: number };
export type Descent = { angles: number[]; starts: number; free: Point[][]; fixed: Point[][] };
export type Explanation = {
  answer: string;
  warning: string;
  paragraphs: string[];
  links: Record<string, string>;
  onward: string;
  next: Record<string, string>; // the link to the next lesson, if there is one
};
export type Lesson = {
  id: string; // of its run, and empty before there is one
  isOutdated?: boolean;
  board?: {
    cards?: Card[];
    thumbnails?: Thumbnails;
    view?: View;
    plane?: Descent;
    isSandbox?: boolean;
    explanation?: Explanation;
  };
};
export type LessonSource<State> = {
  lesson(state: State): Lesson | undefined;
  playback(state: State): Playback;
  send(event: PlaybackEvent): void;
  start: PlaneStart;
  onDrop?(moved: number[]): void;
};
