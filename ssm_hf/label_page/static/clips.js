// The queue of clips. The next ones are fetched while this one is watched.
import { post } from "./api.js";
import { endBouts, forget, on } from "./editing.js";
import { goTo, pause, play } from "./playback.js";
import { loadRecording } from "./recording.js";
import { allSaved, save } from "./saving.js";
import { covers, SLACK, spanAt, within } from "./spans.js";
import { loadFrame, show } from "./stage.js";
import { behaviours, isCheck, lanes, state, tell, update, WATCHED } from "./state.js";
import { around, viewOf } from "./zoom.js";

const AHEAD = 2;
const BROWSED_SECONDS = 30;
const PLACE = `place ${location.pathname}`;

const earlier = [];
let upcoming = [];
let fetching = Promise.resolve();

function leave() {
  pause();
  if (!state.recording) return;
  endBouts();
  // Keeping only the bouts of a spot check that was not finished would bias the scores.
  const watched = isCheck() ? within(lanes().get(WATCHED) ?? [], state.clip.start, state.clip.end) : [];
  if (watched.length && !covers(watched, state.clip.start, state.clip.end)) update({ selection: null }), forget();
}

export async function open(video, wanted = null, seconds = wanted?.start ?? 0) {
  pause();
  const recording = await loadRecording(video);
  leave();
  const clip = wanted && { ...wanted, ...recording.snapped(wanted) };
  const view = clip ? viewOf(recording, clip) : around(recording, seconds, BROWSED_SECONDS);
  const frame = Math.min(recording.frameFrom(seconds), recording.frames - 1);
  await show(frame, { recording, changes: { clip, view, selection: null, seen: [] } });
  recording.refresh().catch(() => {});
}

function topUp() {
  const [queue, { wish }] = [upcoming, state];
  const fetchMore = async () => {
    if (queue.length >= AHEAD || queue !== upcoming) return;
    const clips = await post("clips", { ...wish, count: AHEAD + 1 - queue.length });
    queue.push(...clips.map((clip) => ({ ...clip, spot_check: Boolean(wish.spot_check) })));
  };
  return (fetching = fetching.then(fetchMore, fetchMore));
}

async function warm({ video, start }) {
  const recording = await loadRecording(video);
  await Promise.all([loadFrame(recording, recording.frameAt(start + SLACK)), recording.refresh()]);
}

export async function next() {
  if (!upcoming.length) await topUp();
  const [clip, before] = [upcoming.shift(), state.clip];
  if (!clip) {
    tell("No clip of this kind is left. Choose another kind, or a recording.");
    return state.recording || open(state.project.recordings[0][0]);
  }
  await open(clip.video, clip);
  if (before) earlier.push(before);
  play();
  topUp()
    .then(() => Promise.all(upcoming.slice(0, AHEAD).map(warm)))
    .catch(() => {});
}

export async function back() {
  if (!earlier.length) return tell("There is no earlier clip.");
  if (state.clip) upcoming.unshift(state.clip);
  const clip = earlier.pop();
  await open(clip.video, clip);
}

// Only what was on the screen becomes watched time.
export async function done() {
  const { clip, recording } = state;
  const { start, end } = clip ?? { start: 0, end: recording.seconds };
  const seen = within(state.seen, start, end);
  const isWhole = covers(state.seen, start, end) || covers(lanes().get(WATCHED), start, end);
  if (isCheck() && !isWhole) return tell("Watch all of a spot check first, or skip it.");
  if (!clip && !seen.length) return tell("Play the time that you have labelled first.");
  endBouts();
  save(seen.flatMap(([start, end]) => on({ start, end }, WATCHED)));
  if (!clip) return update({ seen: [] });
  if (!isWhole) tell("Only the part that you saw is marked as watched.");
  await next();
}

export function wishFor(wish) {
  upcoming = [];
  update({ wish });
  return next();
}

export const checkOrLabel = () => wishFor(state.wish.spot_check ? {} : { spot_check: true });

// Like the selection, or else the bout at this frame, or else the clip.
export function moreLikeThis() {
  const { recording, selection, frame, clip } = state;
  const bout = behaviours().map(({ name }) => spanAt(lanes().get(name), recording.time(frame))).find(Boolean);
  const { start, end } = selection ?? (bout ? { start: bout[0], end: bout[1] } : (clip ?? recording.span(frame, frame)));
  return wishFor({ like: [recording.video, start, end] });
}

// A bout that is only begun is the last thing done. Otherwise go to what was restored, so that it is seen.
export async function undo() {
  if (state.begun.size) return update({ begun: new Map() });
  if (state.offline) return tell("Nothing can be undone while ssm-hf label does not answer.");
  await allSaved();
  const [restored] = await post("undo");
  if (!restored) return tell("There is nothing to undo.");
  const { video, start, end, spot_check } = restored;
  await (await loadRecording(video)).loadLabels();
  const holds = (clip) => clip?.video === video && clip.spot_check === spot_check && clip.start < end && start < clip.end;
  if (!holds(state.clip) && (state.recording.video !== video || spot_check || isCheck())) {
    if (holds(earlier.at(-1))) await back();
    else await open(video, earlier.findLast(holds) ?? (spot_check ? restored : null), start);
  }
  await goTo(state.recording.frameFrom(start));
  update({ selection: null });
  tell("Undone.");
}

export async function resume() {
  const place = JSON.parse(sessionStorage.getItem(PLACE));
  if (!place) return next();
  update({ wish: place.wish, speed: place.speed, overlap: place.overlap });
  await open(place.video, place.clip, place.seconds);
  update({ seen: place.seen, begun: new Map(place.begun) });
}

addEventListener("pagehide", () => {
  const { recording, frame, clip, wish, speed, overlap, seen, begun } = state;
  const place = recording && { video: recording.video, seconds: recording.time(frame), begun: [...begun] };
  if (place) sessionStorage.setItem(PLACE, JSON.stringify({ ...place, clip, wish, speed, overlap, seen }));
});
