// Moves the cursor of player.html. Gradio provides `element` and `watch`, and drawing.js comes before this.
const find = (selector) => element.querySelector(selector);
let replay = null;
let points = null;
let timer = null;

const secondsAt = (row) => (row + 1) / replay.fps;

function sketchAt(row) {
  const { skeleton, step, size } = replay.sketches;
  const values = 2 * (skeleton.animals * skeleton.keypoints.length + skeleton.landmarks.length);
  const pixel = Math.max(size[0] / 340, size[1] / 240); // About one of the large picture's.
  return sketch(replay.sketches, points.subarray(Math.floor(row / step) * values), pixel);
}

function picture(row) {
  if (replay.sketches) return [sketchAt(row)];
  return row in replay.pictures ? [make("img", { src: replay.pictures[row], alt: "" })] : [];
}

function mark(row, className) {
  return make("i", { className, style: `left: ${(100 * (row + 1)) / replay.rows}%` });
}

function moment(row, now) {
  const caption = `${secondsAt(row).toFixed(1)} s (${((now - row) / replay.fps).toFixed(1)} s ago)`;
  return make("figure", {}, ...picture(row), make("figcaption", {}, caption));
}

function showGuesses(guesses) {
  find(".cards").classList.toggle("unmeasured", !guesses);
  element.querySelectorAll(".card").forEach((card, horizon) => {
    card.querySelectorAll(".guess").forEach((guess, rank) => {
      const [classId, percent] = guesses?.[horizon][rank] ?? [0, 0];
      const [name, color] = replay.classes[classId];
      const [label, output, bar] = guess.children;
      label.textContent = label.title = name;
      output.textContent = `${percent}%`;
      bar.style = `width: ${percent}%; background: ${color}`;
    });
  });
}

function showRow(row) {
  find("time").textContent = `${secondsAt(row).toFixed(1)} s`;
  // An image keeps its old frame until the new one is ready, where a new image would flicker.
  if (find(".picture img")) find(".picture img").src = replay.pictures[row];
  else find(".picture")?.replaceChildren(...picture(row));
}

function show(stop) {
  const row = replay.stops[stop];
  const critical = replay.critical[stop];
  find("input").value = stop;
  find(".marks").replaceChildren(...critical.map((past) => mark(past, "critical")), mark(row, "cursor"));
  find(".moments")?.replaceChildren(...critical.map((past) => moment(past, row)));
  showGuesses(replay.guesses[stop]);
  showRow(row);
}

const stopAt = (row) => Math.max(replay.stops.findLastIndex((stop) => stop <= row), 0);

function pause() {
  clearInterval(timer);
  timer = null;
  find("button")?.replaceChildren("Play");
}

function play() {
  const last = replay.stops.length - 1;
  const from = replay.stops[find("input").valueAsNumber % last || 0];
  const began = performance.now();
  let shown = null;
  find("button").replaceChildren("Pause");
  find(".outlook").scrollIntoView({ block: "nearest" });
  timer = setInterval(() => {
    const row = from + Math.floor(((performance.now() - began) / 1000) * replay.fps);
    const stop = stopAt(row);
    if (stop !== find("input").valueAsNumber) show(stop);
    if (stop === last) pause();
    // A long recording has fewer stops than rows, but a sketch of every row.
    else if (row !== shown && !(replay.stops[stop] in replay.pictures)) showRow(row);
    shown = row;
  }, 30);
}

function load() {
  pause();
  replay = JSON.parse(find(".player")?.dataset.replay ?? "null");
  if (!replay) return;
  points = new Int16Array(Uint8Array.from(atob(replay.sketches?.points ?? ""), (byte) => byte.charCodeAt(0)).buffer);
  const middle = Math.floor(replay.stops.length / 2);
  const measured = replay.guesses.findIndex((guesses, stop) => guesses && stop >= middle);
  show(measured >= 0 ? measured : Math.max(replay.guesses.findLastIndex(Boolean), 0));
  find(".outlook").scrollIntoView({ block: "nearest" });
}

element.addEventListener("input", (event) => {
  pause();
  // The slider starts at -1, which is 0 s, so that its knob stands over the cursor.
  show(Math.max(event.target.valueAsNumber, 0));
});
element.addEventListener("click", (event) => {
  if (event.target.matches("button") && !timer) {
    play();
  } else if (event.target.matches("button")) {
    pause();
    show(find("input").valueAsNumber);
  } else if (event.target.matches(".marks")) {
    pause();
    show(stopAt((event.offsetX / event.target.clientWidth) * replay.rows - 1));
  }
});
watch("value", load);
load();
