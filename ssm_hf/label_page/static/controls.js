// The header, the line of advice, and the controls around the picture.
import { open } from "./clips.js";
import { make } from "./drawing.js";
import { keyCap } from "./keys.js";
import { SPEEDS } from "./playback.js";
import { spanAt, within } from "./spans.js";
import { $, act, behaviours, clock, guessed, isCheck, lanes, onUpdate, state, update } from "./state.js";

// Fill an element only when what it shows has changed, which keeps the focus and a click that is under way.
export function fill(id, shown, children) {
  const key = JSON.stringify(shown);
  if ($(id).shown !== key) $(id).replaceChildren(...children());
  $(id).shown = key;
}

export function tinted(element, color) {
  element.style.setProperty("--color", color);
  return element;
}

export function onChoice(id, choose) {
  $(id).addEventListener("change", ({ target }) => {
    const { value } = target;
    target.blur();
    act(() => choose(value));
  });
}

export function choose(id, value) {
  if (document.activeElement !== $(id)) $(id).value = value;
}

// A key's name stands between square brackets.
function advice() {
  const { clip, selection, begun, playing } = state;
  const finish = clip ? "[Enter] when the clip is done." : "[Enter] marks what you played as watched.";
  const scope = selection ?? clip;
  const guesses = scope && [...(guessed()?.lanes.values() ?? [])].some((own) => within(own, scope.start, scope.end).length);
  const accept = guesses ? "[a] accepts the guess. " : "";
  if (!behaviours().length) return "First name the behaviours that you want to find, on the right.";
  if (begun.size) return "Press its key again at the bout's last frame. [Escape] drops it.";
  if (selection?.label) return `Drag an edge to correct this bout. ${accept}[Delete] removes it. [m] finds more like it.`;
  if (selection && selection.start === clip?.start && selection.end === clip.end) {
    return `A behaviour's key labels the whole clip. For a part, step back with [ArrowLeft]. ${accept}${finish}`;
  }
  if (selection) return `A behaviour's key labels the selection. ${accept}[w] says that nothing happens in it.`;
  return `Press a behaviour's key at a bout's first and last frame${playing ? ", or hold it down" : ""}. ${accept}${finish}`;
}

function saved() {
  const count = state.unsaved.length;
  if (!state.offline) return count ? "Saving…" : "All saved";
  const lost = `${count} ${count > 1 ? "edits are" : "edit is"} not saved.`;
  return `ssm-hf label has stopped. ${count ? lost : "All edits are saved."}`;
}

onUpdate(() => {
  const { recording, frame, status, project } = state;
  const text = (id, words) => fill(id, words, () => [words]);
  const now = recording.time(frame);
  const active = behaviours().filter(({ name }) => state.begun.has(name) || spanAt(lanes().get(name), now));
  fill("active", active, () => active.map(({ name, color }) => tinted(make("span", {}, name), color)));
  fill("advice", advice(), () => advice().split(/\[(.*?)\]/).map((part, index) => (index % 2 ? keyCap(part) : part)));
  fill("recordings", status.recordings, () => {
    const watched = new Map(status.recordings);
    return project.recordings.map(([value, split]) => {
      const notes = [split === "test" && "test", watched.get(value) > 0 && `${clock(watched.get(value))} watched`];
      return make("option", { value }, [value, ...notes.filter(Boolean)].join(" · "));
    });
  });
  choose("recordings", recording.video);
  choose("speed", state.speed);
  text("time", clock(now, 3));
  text("frame", String(frame));
  text("play", state.playing ? "Pause" : "Play");
  text("saved", saved());
  const isLearning = status.learnt < Math.max(status.edits, recording.edits);
  text("learning", status.trouble || (isLearning ? "Learning…" : "Guesses are up to date"));
  text("note", recording.note || (recording.leftOut ? `${recording.leftOut} more channels are not shown.` : ""));
  $("check-badge").hidden = !isCheck();
  document.body.classList.toggle("offline", state.offline);
});

$("speed").append(...SPEEDS.map((value) => make("option", { value }, `${value}×`)));
onChoice("speed", (value) => update({ speed: Number(value) }));
onChoice("recordings", (video) => open(video));
