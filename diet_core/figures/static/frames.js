// What a figure shows at any moment of the playback. figures/style.py describes a trace's `meta`.
/** @import { Group, Point, Trace } from "./types.js" */

/** @param {number} from @param {number} to @param {number} share */
const lerp = (from, to, share) => from + (to - from) * share;

/** @param {{epoch: number}[]} frames @param {number} clock */
export function frameIndex(frames, clock) {
  const index = frames.findLastIndex((frame) => frame.epoch <= clock);
  return Math.max(0, index);
}

/** @param {Trace} trace @param {number} clock @returns {Trace} */
export function traceAt(trace, clock) {
  const { frames, reveal: epochs } = trace.meta ?? {};
  if (frames) return { ...trace, ...frames[frameIndex(frames, clock)].attributes };
  if (!epochs) return trace;
  const grown = (/** @type {number[]} */ values) =>
    values.map((value, i) => {
      if (epochs[i] === null || epochs[i] <= clock) return value;
      const previous = epochs[i - 1] ?? Infinity;
      if (previous >= clock) return null;
      return lerp(values[i - 1], value, (clock - previous) / (epochs[i] - previous));
    });
  return { ...trace, x: grown(trace.x), y: grown(trace.y) };
}

/**
 * Returns a group's last frame, and each picture's path up to now. A picture glides to its next
 * place only during the stride before it: what it did in epochs that were not measured is unknown.
 * @param {Group} group @param {number} clock @param {number} stride
 */
export function groupAt({ frames }, clock, stride) {
  const index = frameIndex(frames, clock);
  const [frame, next] = [frames[index], frames[index + 1]];
  const departure = next ? Math.max(frame.epoch, next.epoch - stride) : Infinity;
  const share = clock > departure ? (clock - departure) / (next.epoch - departure) : 0;
  const paths = frame.points.map(([x, y], place) => {
    const [toX, toY] = (next ?? frame).points[place];
    const now = /** @type {Point} */ ([lerp(x, toX, share), lerp(y, toY, share)]);
    return [...frames.slice(0, index + 1).map(({ points }) => points[place]), now];
  });
  const isMeasured = frame.epoch <= clock && clock < frame.epoch + stride;
  return { frame, paths, isMeasured };
}
