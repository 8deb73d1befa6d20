// What the keys and the pointer do to the labels.
import { save } from "./saving.js";
import { changed, covers, spanAt, within } from "./spans.js";
import { behaviours, guessed, isCheck, lanes, state, tell, update, WATCHED } from "./state.js";

let marks = 0;

// A function that tells whether any bout has been marked since this call.
export function hasMarked() {
  const before = marks;
  return () => marks > before;
}

const off = ({ start, end }, label) => ({ start, end, label, on: false });
const allOff = (span, kept) => behaviours().flatMap(({ name }) => (name === kept ? [] : [off(span, name)]));

export const on = ({ start, end }, label) => [
  ...(state.overlap || label === WATCHED ? [] : allOff({ start, end }, label)),
  { start, end, label, on: true },
];

// A behaviour's key: label or unlabel the selection, or else begin or end a bout at this frame.
export function mark(label) {
  const { selection, begun, frame } = state;
  marks += 1;
  if (begun.has(label)) return endBout(label);
  if (selection) {
    const isOn = covers(lanes().get(label), selection.start, selection.end);
    return save(isOn ? [off(selection, label)] : on(selection, label));
  }
  for (const [other, first] of state.overlap ? [] : begun) {
    if (first === frame) begun.delete(other);
    else endBout(other, frame + Math.sign(first - frame));
  }
  begun.set(label, frame);
  update();
}

export function endBout(label, last = state.frame) {
  if (!state.begun.has(label)) return;
  save(on(state.recording.span(state.begun.get(label), last), label));
  state.begun.delete(label);
  update();
}

// With the bouts that are only begun, and the edge that is being dragged.
export function shownLanes() {
  const begun = [...state.begun].flatMap(([label, first]) => on(state.recording.span(first, state.frame), label));
  return changed(lanes(), [...begun, ...(state.dragged ?? [])]);
}

export const endBouts = () => [...state.begun.keys()].forEach((label) => endBout(label));

export function cancel() {
  update({ selection: null, begun: new Map() });
}

// Set one end of the selection at this frame.
export function selectTo(side) {
  const { recording, frame, selection, clip } = state;
  const here = recording.span(frame, frame);
  const { start, end } = { ...(selection ?? clip ?? here), [side]: here[side] };
  update({ selection: start < end ? { start, end } : here });
}

function scope() {
  const span = state.selection ?? state.clip;
  if (!span) throw new Error("Select some time first: drag along the timeline, or click a bout.");
  return span;
}

// The selected bout, all bouts in the selection, or else those at this frame.
export function remove() {
  const { selection, recording, frame } = state;
  if (selection) save(selection.label ? [off(selection, selection.label)] : allOff(selection));
  else {
    const here = behaviours().map(({ name }) => [name, spanAt(lanes().get(name), recording.time(frame))]);
    save(here.flatMap(([name, span]) => (span ? [off({ start: span[0], end: span[1] }, name)] : [])));
  }
}

export const nothingHere = () => save([...allOff(scope()), ...on(scope(), WATCHED)]);
export const forget = () => save([off(scope(), WATCHED)]);

export function accept() {
  if (isCheck()) return tell("A spot check has no guess. Label what you see.");
  const { start, end, label } = scope();
  const bouts = [...(guessed()?.lanes ?? [])]
    .filter(([name]) => !label || name === label)
    .flatMap(([name, spans]) => within(spans, start, end).map(([start, end]) => ({ start, end, name })));
  if (!bouts.length) return tell("No bout is guessed here.");
  save(bouts.flatMap((bout) => on(state.recording.snapped(bout), bout.name)));
}

// The changes that move one end of a bout from `from` to `to`.
export function movedEdge(label, side, from, to) {
  const span = { start: Math.min(from, to), end: Math.max(from, to) };
  return to > from === (side === "end") ? on(span, label) : [off(span, label)];
}
