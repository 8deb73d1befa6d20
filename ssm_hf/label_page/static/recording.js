// One recording: its frames' times, its labels and guesses, and its pictures and numbers, fetched in blocks.
import { get, getBytes } from "./api.js";
import { SLACK } from "./spans.js";
import { state, update } from "./state.js";

const PICTURES = 8;
const NUMBERS = 512;

// Promises by key. The one that was used longest ago makes room, and one that fails is tried again.
function remembering(most) {
  const kept = new Map();
  return (key, make) => {
    const promise = kept.get(key) ?? make();
    promise.catch(() => kept.delete(key));
    kept.delete(key);
    kept.set(key, promise);
    if (kept.size > most) kept.delete(kept.keys().next().value);
    return promise;
  };
}

const [recordings, blocks] = [remembering(8), remembering(200)];

export function loadRecording(video) {
  return recordings(video, async () => {
    const recording = new Recording(video);
    const [facts] = await Promise.all([get("recording", { video }), recording.loadLabels()]);
    const edges = facts.even ? null : new Float64Array(await getBytes("edges", { video }));
    return Object.assign(recording, facts, { edges });
  });
}

class Recording {
  constructor(video) {
    Object.assign(this, { video, edits: -1, learnt: -1, guessed: null });
  }

  // When a frame starts, which is when the one before it ends.
  time(frame) {
    return this.edges ? this.edges[frame] : (frame * this.seconds) / this.frames;
  }

  frameAt(seconds) {
    let [low, high] = [0, this.frames - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (this.time(middle) <= seconds + 1e-9) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  // The first frame that a span from this time on holds. It is `frames` at the recording's end.
  frameFrom(seconds) {
    const frame = this.frameAt(seconds - SLACK);
    return frame + (this.time(frame) < seconds - SLACK);
  }

  snapped({ start, end }) {
    const first = Math.min(this.frameFrom(start), this.frames - 1);
    return this.span(first, Math.max(first, this.frameFrom(end) - 1));
  }

  // From one frame to another, with both.
  span(one, other) {
    return { start: this.time(Math.min(one, other)), end: this.time(Math.max(one, other) + 1) };
  }

  takeLabels({ edits, truth, checks }) {
    // An answer that lacks an edit which is still on its way would make that edit flicker.
    if (edits < this.edits || (this.truth && state.unsaved.some((edit) => edit.video === this.video))) return;
    Object.assign(this, { edits, truth: new Map(truth), checks: new Map(checks) });
    update();
  }

  async loadLabels() {
    this.takeLabels(await get("labels", { video: this.video }));
  }

  async loadGuesses() {
    const [query, { learnt }] = [{ video: this.video }, state.status];
    const [bytes, { behaviours, lanes }] = await Promise.all([getBytes("guesses", query), get("guessed-bouts", query)]);
    if (learnt < this.learnt) return;
    const scores = new Uint8Array(bytes);
    // Running sums give the mean of any stretch at once, so a day is drawn as quickly as a second.
    const sums = behaviours.map((name, column) => {
      const own = new Uint32Array(1 + Math.floor(scores.length / behaviours.length));
      for (let row = 1; row < own.length; row++) own[row] = own[row - 1] + scores[(row - 1) * behaviours.length + column];
      return [name, own];
    });
    Object.assign(this, { learnt, guessed: scores.length ? { lanes: new Map(lanes), sums: new Map(sums) } : null });
    update();
  }

  async refresh() {
    const { edits, learnt } = state.status;
    await Promise.all([this.edits < edits && this.loadLabels(), this.learnt < learnt && this.loadGuesses()]);
  }

  // A JPEG file, or null past the video's end. Fast playing asks only for the frames that `step` divides.
  async picture(frame, step = 1) {
    const first = frame - (frame % (PICTURES * step));
    const files = await blocks(`pictures ${first} ${step} ${this.video}`, async () => {
      const bytes = await getBytes("pictures", { video: this.video, first, count: PICTURES, step });
      const found = [];
      for (let at = 0; at < bytes.byteLength; ) {
        const length = new DataView(bytes).getUint32(at, true);
        found.push(length ? new Blob([new Uint8Array(bytes, at + 4, length)], { type: "image/jpeg" }) : null);
        at += 4 + length;
      }
      return found;
    });
    return files[(frame - first) / step];
  }

  // One after another, since the server decodes onwards more quickly than it seeks.
  async readAhead(frame, step) {
    for (const offset of state.playing ? [1, 2, 3] : [1, -1]) {
      const next = frame + offset * PICTURES * step;
      if (next >= 0 && next < this.frames) await this.picture(next, step);
    }
  }

  // A function from each of these frames to its keypoints or signals.
  async numbers(first, last) {
    const [from, to] = [Math.max(first, 0), Math.min(last, this.frames - 1)].map((frame) => Math.floor(frame / NUMBERS));
    const load = (block) =>
      blocks(`numbers ${block} ${this.video}`, async () => {
        return new Float32Array(await getBytes("numbers", { video: this.video, first: block * NUMBERS, count: NUMBERS }));
      });
    const loaded = await Promise.all(Array.from({ length: to - from + 1 }, (_, index) => load(from + index)));
    for (const near of [to + 1, from - 1]) if (near >= 0 && near * NUMBERS < this.frames) load(near);
    return (frame) => {
      const block = Math.floor(frame / NUMBERS);
      const width = loaded[block - from].length / Math.min(NUMBERS, this.frames - block * NUMBERS);
      return loaded[block - from].subarray((frame % NUMBERS) * width, ((frame % NUMBERS) + 1) * width);
    };
  }
}
