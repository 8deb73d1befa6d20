// All that the page knows. Whatever changes it calls `update`, and the parts that draw it follow.
export const WATCHED = "background";

export const state = {
  project: null,
  status: null, // The server's last word on behaviours, guesses and training.
  recording: null,
  frame: 0, // The one on the screen. Only `show` sets it, as it draws that frame.
  clip: null, // { video, start, end, spot_check }, unless a whole recording is open.
  wish: {}, // Which clips to offer.
  view: [0, 1], // The timeline's first and last second.
  selection: null, // { start, end }, with a `label` if it is a bout.
  begun: new Map(), // The first frame of each bout that has no end yet, by behaviour.
  dragged: null, // The changes that letting go of an edge would make.
  seen: [], // The spans that were played or stepped through since the clip was opened.
  playing: false,
  speed: 1,
  magnified: 1,
  overlap: false,
  unsaved: [],
  offline: false,
};

const painters = [];
let due = false;

export const onUpdate = (painter) => painters.push(painter);

export function update(changes = {}) {
  Object.assign(state, changes);
  if (due) return;
  due = true;
  requestAnimationFrame(() => {
    due = false;
    if (state.recording) painters.forEach((paint) => paint());
  });
}

export const $ = (id) => document.getElementById(id);
export const behaviours = () => state.status.behaviours;
export const isCheck = () => Boolean(state.clip?.spot_check);
export const lanes = () => state.recording[isCheck() ? "checks" : "truth"];
export const guessed = () => (isCheck() ? null : state.recording.guessed);

let fading = null;

export function tell(text) {
  $("message").textContent = text;
  $("message").hidden = false;
  clearTimeout(fading);
  fading = setTimeout(() => ($("message").hidden = true), 3000 + 50 * text.length);
}

let actions = Promise.resolve();
let waiting = 0;

export const isBusy = () => waiting > 0;

// Each action waits for the one before, so a key that follows a step applies to the frame that the step shows.
export function act(action) {
  waiting += 1;
  actions = actions
    .then(action)
    .catch((error) => tell(error.message))
    .finally(() => (waiting -= 1));
}

export function clock(seconds, decimals = 0) {
  const rounded = Number(seconds.toFixed(decimals));
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}
