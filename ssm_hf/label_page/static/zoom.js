// Which part of the recording the timeline shows.
import { state, update } from "./state.js";

const FEWEST_FRAMES = 12;

export function around({ seconds, frames }, middle, length) {
  const shown = Math.min(Math.max(length, (FEWEST_FRAMES * seconds) / frames), seconds);
  const start = Math.max(0, Math.min(middle - shown / 2, seconds - shown));
  return [start, start + shown];
}

export const viewLength = () => state.view[1] - state.view[0];
export const centre = (seconds) => update({ view: around(state.recording, seconds, viewLength()) });
export const pan = (share) => centre(state.view[0] + viewLength() * (0.5 + share));

export function zoom(factor, fixed = state.recording.time(state.frame)) {
  const [start, end] = around(state.recording, 0, viewLength() * factor);
  const share = Math.max(0, Math.min((fixed - state.view[0]) / viewLength(), 1));
  update({ view: around(state.recording, fixed + (0.5 - share) * (end - start), end - start) });
}

export const viewOf = (recording, { start, end }) => around(recording, (start + end) / 2, 2 * (end - start));

// The whole recording or, if that shows already, the clip.
export function fit() {
  const { recording, clip, selection, frame } = state;
  const part = clip ?? selection ?? { start: recording.time(frame) - 3, end: recording.time(frame) + 3 };
  update({ view: viewLength() < 0.999 * recording.seconds ? [0, recording.seconds] : viewOf(recording, part) });
}

export function follow() {
  const now = state.recording.time(state.frame);
  if (now < state.view[0] || now >= state.view[1]) centre(now + (state.playing ? 0.4 * viewLength() : 0));
}
