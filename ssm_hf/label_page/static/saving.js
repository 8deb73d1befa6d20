// Edits show at once and go to the server in order. Until it has them they are also kept in the tab, for a reload.
import { post, Refusal } from "./api.js";
import { loadRecording } from "./recording.js";
import { changed } from "./spans.js";
import { isCheck, state, tell, update } from "./state.js";

const RETRY_MS = 1000;
const KEY = `unsaved ${location.pathname}`;

let sending = Promise.resolve();

export const allSaved = () => sending;

function keep(unsaved) {
  update({ unsaved });
  sessionStorage.setItem(KEY, JSON.stringify(unsaved));
}

export function save(wanted) {
  const { recording, clip } = state;
  // A spot check is a fair sample only within its own clip.
  const [first, last] = isCheck() ? [clip.start, clip.end] : [0, recording.seconds];
  const changes = wanted
    .map((change) => ({ ...change, start: Math.max(change.start, first), end: Math.min(change.end, last) }))
    .filter(({ start, end }) => end > start);
  if (!changes.length) return wanted.length && isCheck() && tell("A spot check is labelled only inside its clip.");
  const use = isCheck() ? "checks" : "truth";
  recording[use] = changed(recording[use], changes);
  send({ video: recording.video, changes, spot_check: isCheck() });
}

function send(edit) {
  keep([...state.unsaved, edit]);
  sending = sending.then(async () => {
    const labels = await deliver(edit);
    keep(state.unsaved.slice(1));
    const taking = loadRecording(edit.video).then((own) => (labels ? own.takeLabels(labels) : own.loadLabels()));
    await taking.catch(() => {});
  });
}

async function deliver(edit) {
  for (;;) {
    try {
      return await post("edit", edit);
    } catch (error) {
      if (error instanceof Refusal) return tell(`Not saved. ${error.message}`);
      update({ offline: true });
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

export const resend = () => JSON.parse(sessionStorage.getItem(KEY) ?? "[]").forEach(send);

addEventListener("beforeunload", (event) => state.offline && state.unsaved.length && event.preventDefault());
