// The keyboard. One table gives the keys, the help, and the actions of the buttons with `data-key`.
import { back, checkOrLabel, done, moreLikeThis, next, undo } from "./clips.js";
import { make } from "./drawing.js";
import { accept, cancel, endBout, forget, mark, nothingHere, remove, selectTo } from "./editing.js";
import { changeSpeed, jump, playOrPause, replay, step, stepSeconds } from "./playback.js";
import { $, act, behaviours, isBusy, state } from "./state.js";
import { fit, zoom } from "./zoom.js";

export const BEHAVIOUR_KEYS = [..."1234567890qetypsdgkvx"];
const HELD_MS = 350;

// Each line is its text, then an action for each of its keys.
const GROUPS = {
  Label: [
    ["Accept the guess in the selection or the clip", { a: accept }],
    ["Nothing happens in the selection or the clip", { w: nothingHere }],
    ["Remove the selected bout, or the one at this frame", { Delete: remove }],
    ["Mark the selection or the clip as not watched", { u: forget }],
    ["Start or end the selection at this frame", { i: () => selectTo("start"), o: () => selectTo("end") }],
    ["Drop the selection, and a bout that is only begun", { Escape: cancel }],
    ["Undo", { z: undo }],
  ],
  Clips: [
    ["Done: what you saw and did not label is background", { Enter: done }],
    ["Skip this clip, or go back to the last", { n: next, b: back }],
    ["More clips like this bout", { m: moreLikeThis }],
    ["Start or stop spot checks", { c: checkOrLabel }],
  ],
  Move: [
    ["Play or pause, and play again", { " ": playOrPause, r: replay }],
    ["One frame; with Shift, select", { ArrowLeft: (shift) => step(-1, shift), ArrowRight: (shift) => step(1, shift) }],
    ["One second", { j: () => stepSeconds(-1), l: () => stepSeconds(1) }],
    ["The bout before or after", { ArrowUp: () => jump(-1), ArrowDown: () => jump(1) }],
    ["Slower or faster", { ",": () => changeSpeed(-1), ".": () => changeSpeed(1) }],
    ["Zoom in, out, or to the whole recording", { "+": () => zoom(0.5), "-": () => zoom(2), f: fit }],
    ["Hide or show the skeleton on a video", { h: () => document.body.classList.toggle("bare") }],
    ["This help", { "?": () => $("help").showModal() }],
  ],
};
const ACTIONS = new Map(Object.values(GROUPS).flatMap((lines) => lines.flatMap(([, keys]) => Object.entries(keys))));
const ALIASES = { Backspace: "Delete", "=": "+", ";": "." };
const REPEATING = /^(Arrow.*|[jl+-])$/;
const CAPS = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc" };

export const keyCap = (key) => make("kbd", {}, CAPS[key] ?? (key.length === 1 ? key.toUpperCase() : key));

const pressed = new Map();
const behaviourOf = (key) => behaviours()[BEHAVIOUR_KEYS.indexOf(key)]?.name;

function keyOf({ code, key }) {
  // By its place, since some layouts need Shift for a digit.
  const digit = /^(?:Digit|Numpad)(\d)$/.exec(code)?.[1];
  return digit ?? ALIASES[key] ?? (key.length === 1 ? key.toLowerCase() : key);
}

addEventListener("keydown", (event) => {
  const key = keyOf(event);
  const pressesButton = event.target.matches("button, input") && (key === " " || key === "Enter");
  const isOwn = pressesButton || event.target.closest("input[type=text], select, dialog");
  if (!state.recording || isOwn || event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
  if (!BEHAVIOUR_KEYS.includes(key) && !ACTIONS.has(key)) return;
  event.preventDefault();
  if (event.repeat && (isBusy() || !REPEATING.test(key))) return;
  if (ACTIONS.has(key)) return act(() => ACTIONS.get(key)(event.shiftKey));
  pressed.set(key, event.timeStamp);
  act(() => behaviourOf(key) && mark(behaviourOf(key)));
});

// A key that was held labels the time for which it was held.
addEventListener("keyup", (event) => {
  const key = keyOf(event);
  const wasHeld = event.timeStamp - pressed.get(key) > HELD_MS;
  pressed.delete(key);
  if (wasHeld) act(() => state.begun.get(behaviourOf(key)) !== state.frame && endBout(behaviourOf(key)));
});

addEventListener("click", (event) => {
  const key = event.target.closest("[data-key]")?.dataset.key;
  if (key && state.recording) act(() => ACTIONS.get(key)(event.shiftKey));
  // After a click the keys belong to the page again.
  if (event.detail) event.target.closest("button, input[type=checkbox]")?.blur();
});

$("keys").append(
  ...Object.entries(GROUPS).map(([heading, lines]) => {
    const rows = lines.flatMap(([text, keys]) => [make("dt", {}, ...Object.keys(keys).map(keyCap)), make("dd", {}, text)]);
    return make("section", {}, make("h3", {}, heading), make("dl", {}, ...rows));
  }),
);
