// Playing and stepping. A frame that is slow to come holds the clock back, so nothing passes unseen.
import { endBouts, hasMarked } from "./editing.js";
import { joined, SLACK } from "./spans.js";
import { cancelShowing, show } from "./stage.js";
import { lanes, guessed, state, tell, update } from "./state.js";
import { follow } from "./zoom.js";

export const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 8, 16];
const LONGEST_TICK_MS = 100;

let run = 0;

function see(one, other) {
  const { start, end } = state.recording.span(one, other);
  update({ seen: joined([...state.seen, [start, end]]) });
}

export function pause() {
  if (state.playing) cancelShowing();
  run += 1;
  update({ playing: false });
}

export async function goTo(frame) {
  pause();
  if (await show(Math.max(0, Math.min(frame, state.recording.frames - 1)))) follow();
}

export async function step(frames, selecting) {
  const [{ recording, selection }, from] = [state, state.frame];
  await goTo(from + frames);
  if (Math.abs(frames) === 1) see(from, state.frame);
  const anchor = selection?.anchor ?? from;
  update({ selection: selecting ? { ...recording.span(anchor, state.frame), anchor } : null });
}

export const stepSeconds = (seconds) =>
  step(state.recording.frameAt(state.recording.time(state.frame) + seconds) - state.frame || Math.sign(seconds));

// To the first frame of the next or the last bout, whether labelled or guessed, and select it.
export async function jump(direction) {
  const { recording, frame } = state;
  const bouts = [...lanes(), ...(guessed()?.lanes ?? [])]
    .filter(([label]) => state.status.behaviours.some(({ name }) => name === label))
    .flatMap(([label, spans]) => spans.map(([start, end]) => ({ start, end, label, first: recording.frameFrom(start) })))
    .filter(({ first }) => (first - frame) * direction > 0)
    .sort((a, b) => (a.first - b.first) * direction);
  if (!bouts.length) return tell(`There is no ${direction > 0 ? "later" : "earlier"} bout in this recording.`);
  await goTo(bouts[0].first);
  update({ selection: { ...recording.snapped(bouts[0]), label: bouts[0].label } });
}

export function changeSpeed(by) {
  update({ speed: SPEEDS[SPEEDS.indexOf(state.speed) + by] ?? state.speed });
}

export async function replay() {
  await goTo(state.recording.frameFrom((state.clip ?? state.selection)?.start ?? 0));
  play();
}

export function playOrPause() {
  if (state.playing) return pause();
  return state.frame === lastFrame() ? replay() : play();
}

function lastFrame() {
  const { recording, clip, frame } = state;
  return (clip && recording.time(frame) < clip.end - SLACK ? recording.frameFrom(clip.end) : recording.frames) - 1;
}

export function play() {
  update({ playing: true, selection: null });
  keepPlaying((run += 1)).catch((error) => (pause(), tell(error.message)));
}

async function keepPlaying(own) {
  const [{ recording }, last, marked] = [state, lastFrame(), hasMarked()];
  let [seconds, before] = [recording.time(state.frame), performance.now()];
  see(state.frame, state.frame);
  while (state.frame < last) {
    const now = await new Promise(requestAnimationFrame);
    if (own !== run) return;
    seconds += (state.speed * Math.max(0, Math.min(now - before, LONGEST_TICK_MS))) / 1000;
    before = now;
    const [from, due] = [state.frame, recording.frameAt(seconds)];
    const step = recording.size && due < last ? Math.max(state.speed, 1) : 1;
    const frame = Math.min(due - (due % step), last);
    if (frame <= from) continue;
    if (!(await show(frame, { step })) || own !== run) return;
    see(from, frame);
    follow();
  }
  // Most clips show one behaviour throughout, so one key labels a clip that has played with nothing marked.
  const isWhole = state.clip && last < recording.frameFrom(state.clip.end) && !state.begun.size && !marked();
  endBouts();
  update({ playing: false, selection: isWhole ? { start: state.clip.start, end: state.clip.end } : state.selection });
}
