// Starts the page, and keeps it up to date with the guesses, with training and with other tabs.
import "./magnifier.js";
import "./panels.js";
import "./pointer.js";
import { get, Refusal } from "./api.js";
import { open, resume } from "./clips.js";
import { allSaved, resend } from "./saving.js";
import { $, act, behaviours, state, update } from "./state.js";

const POLL_MS = 250;

async function poll() {
  try {
    const status = await get("status");
    // An answer may be overtaken by that to an edit.
    const isNew = status.edits >= state.status.edits && JSON.stringify(status) !== JSON.stringify(state.status);
    if (isNew || state.offline) update({ status, offline: false });
    await state.recording?.refresh();
  } catch (error) {
    update({ offline: !(error instanceof Refusal) });
  }
  setTimeout(poll, POLL_MS);
}

act(async () => {
  const [project, status] = await Promise.all([get("project"), get("status")]);
  update({ project, status, overlap: project.overlap });
  document.title = `${project.name} · ssm-hf label`;
  $("project").textContent = [project.name, project.rater].filter(Boolean).join(" · ");
  resend();
  await allSaved();
  poll();
  try {
    await resume();
  } finally {
    if (!state.recording) await open(project.recordings[0][0]);
  }
  if (!behaviours().length) $("name").focus();
});

new ResizeObserver(() => update()).observe($("stage"));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => update());
