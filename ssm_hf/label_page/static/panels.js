// The side of the page: behaviours, the queue, the scores of the spot checks, and training.
import { get, post } from "./api.js";
import { moreLikeThis, wishFor } from "./clips.js";
import { choose, fill, onChoice, tinted } from "./controls.js";
import { make } from "./drawing.js";
import { endBouts, mark } from "./editing.js";
import { BEHAVIOUR_KEYS, keyCap } from "./keys.js";
import { allSaved } from "./saving.js";
import { $, act, behaviours, clock, onUpdate, state, update } from "./state.js";

async function ask(path, body) {
  await allSaved();
  await post(path, body);
  update({ status: await get("status") });
}

const plain = (name) => name.toLowerCase().replace(/\s/g, "");

function rename(old) {
  const field = $("new-name");
  field.value = old;
  field.oninput = () => {
    const other = behaviours().find(({ name }) => name !== old && plain(name) === plain(field.value));
    $("rename-button").textContent = other ? "Merge" : "Rename";
    $("rename-note").textContent = other
      ? `All bouts of “${old}” become “${other.name}”. This cannot be undone.`
      : "To merge it into another behaviour, give it that one's name.";
  };
  field.form.onsubmit = () =>
    act(async () => {
      endBouts();
      await ask("behaviour", { name: field.value, old });
      update({ selection: null });
      await Promise.all([state.recording.loadLabels(), state.recording.loadGuesses()]);
      if (state.wish.behaviour === old) update({ wish: {} });
    });
  field.oninput();
  $("rename").showModal();
  field.select();
}

function behaviourRow({ name, color, seconds }, index) {
  const key = index < BEHAVIOUR_KEYS.length ? keyCap(BEHAVIOUR_KEYS[index]) : make("kbd", {}, "·");
  const total = make("small", { title: "Labelled so far" }, seconds < 60 ? `${seconds.toFixed(1)} s` : clock(seconds));
  const label = make("button", { onclick: () => act(() => mark(name)), title: name }, key, make("span", {}, name), total);
  const edit = make("button", { onclick: () => rename(name), title: "Rename or merge", ariaLabel: `Rename ${name}` }, "⋯");
  return tinted(make("li", {}, label, edit), color);
}

function scoreRow({ behaviour, score, low, high }) {
  const percent = (share) => Math.round(100 * share);
  const bar = make("i", {}, ...(score === null ? [] : [make("i", {}), make("b", {})]));
  Object.entries({ score, low, high }).forEach(([name, share]) => bar.style.setProperty(`--${name}`, `${100 * share}%`));
  const interval = make("small", {}, score === null ? "too few" : `${percent(low)}–${percent(high)}`);
  const words = [score === null ? "" : `${percent(score)} `, interval];
  const row = make("li", {}, make("span", { title: behaviour }, behaviour), bar, make("output", {}, ...words));
  return tinted(row, behaviours().find(({ name }) => name === behaviour)?.color);
}

function paintQueue() {
  const { wish, clip, status } = state;
  const names = behaviours().map(({ name }) => name);
  fill("wish", names, () => [
    make("option", { value: "useful" }, "The most useful"),
    make("option", { value: "like" }, "More like this bout"),
    ...names.map((name) => make("option", { value: `of ${name}` }, `Likely ${name}`)),
    make("option", { value: "check" }, "Spot checks"),
  ]);
  choose("wish", wish.spot_check ? "check" : wish.like ? "like" : wish.behaviour ? `of ${wish.behaviour}` : "useful");
  fill("done", Boolean(clip), () => [clip ? "Done, next clip" : "Mark as watched", keyCap("Enter")]);
  fill("skip", Boolean(clip), () => [clip ? "Skip" : "Next clip", keyCap("n")]);
  fill("watched", status.watched, () => [`${clock(status.watched)} watched`]);
}

function paintQuality() {
  const { quality } = state.status;
  const checks = Math.max(0, ...(quality?.scores.map((own) => own.checks) ?? []));
  fill("checks", checks, () => [`${checks} check${checks === 1 ? "" : "s"}`]);
  fill("scores", [quality, behaviours().length], () => (checks ? quality.scores.map(scoreRow) : []));
  fill("measure", checks > 0, () => [
    checks
      ? `In percent: ${quality.measure}, with its 95% interval.`
      : "Spot checks are random clips, shown with no guess and never trained on.",
  ]);
  fill("verdict", quality?.advice, () => [quality?.advice ?? ""]);
  const isChecking = Boolean(state.wish.spot_check);
  fill("check", isChecking, () => [isChecking ? "Back to labelling" : "Do spot checks", keyCap("c")]);
}

function paintTraining() {
  const { running, text, share } = state.status.training ?? { text: "Trains the full model, and scores every recording." };
  fill("train", Boolean(running), () => [running ? "Stop training" : "Train and score"]);
  fill("training", text, () => [text]);
  $("progress").hidden = !running;
  if (share) $("progress").value = share;
  else $("progress").removeAttribute("value");
}

onUpdate(() => {
  fill("behaviours", behaviours(), () => behaviours().map(behaviourRow));
  const rows = $("behaviours").children;
  behaviours().forEach(({ name }, index) => rows[index].classList.toggle("begun", state.begun.has(name)));
  $("overlap").checked = state.overlap;
  paintQueue();
  paintQuality();
  paintTraining();
});

$("add").addEventListener("submit", (event) => {
  event.preventDefault();
  const names = $("name").value.split(",").filter((name) => name.trim());
  $("name").value = "";
  document.activeElement.blur();
  names.forEach((name) => act(() => ask("behaviour", { name })));
});
$("name").addEventListener("keydown", (event) => event.key === "Escape" && event.target.blur());
$("overlap").addEventListener("change", ({ target }) => update({ overlap: target.checked }));
$("train").addEventListener("click", () => act(() => ask(state.status.training?.running ? "stop-training" : "train")));
document.querySelectorAll("dialog").forEach((dialog) => {
  dialog.querySelector(".close").addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => document.activeElement.blur());
});
onChoice("wish", (value) => {
  if (value === "like") return moreLikeThis();
  return wishFor(value === "useful" ? {} : value === "check" ? { spot_check: true } : { behaviour: value.slice(3) });
});
