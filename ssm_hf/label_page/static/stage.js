// The picture of one frame: the video, stick figures on it or beside it, or signals.
import { make, sketch } from "./drawing.js";
import { paintSignals, reach } from "./signals.js";
import { $, onUpdate, state, update } from "./state.js";

// Without a video, faint earlier figures show which way an animal is moving.
const TRAIL_SECONDS = [0.3, 0.2, 0.1];

let newest = 0;
let numbers = null;
let drawn = "";

export async function loadFrame(recording, frame, step = 1) {
  const now = recording.time(frame);
  const [before, after] = recording.channels ? [reach(recording), reach(recording)] : [TRAIL_SECONDS[0], 0];
  const [first, last] = [recording.frameAt(now - before), after ? recording.frameAt(now + after) : frame];
  return Promise.all([
    recording.size && recording.picture(frame, step),
    (recording.figures || recording.channels) && recording.numbers(first, last),
  ]);
}

export const cancelShowing = () => (newest += 1);

// The picture and `state.frame` change together or not at all, so a label is always given to the frame on the screen.
export async function show(frame, { recording = state.recording, step = 1, changes = {} } = {}) {
  const turn = cancelShowing();
  const [file, loaded] = await loadFrame(recording, frame, step);
  const picture = file && turn === newest ? await createImageBitmap(file) : null;
  if (turn !== newest) return picture?.close(), false;
  const canvas = $("picture");
  if (picture && (canvas.width !== picture.width || canvas.height !== picture.height)) {
    Object.assign(canvas, { width: picture.width, height: picture.height });
  }
  canvas.getContext("bitmaprenderer").transferFromImageBitmap(picture);
  numbers = loaded;
  update({ recording, frame, ...changes });
  paint();
  if (recording.size) recording.readAhead(frame, step).catch(() => {});
  return true;
}

function paint() {
  const { recording, frame } = state;
  const key = `${recording.video} ${frame} ${state.magnified} ${$("stage").clientWidth} ${$("stage").clientHeight}`;
  if (key === drawn) return;
  drawn = key;
  $("footage").hidden = !recording.size;
  $("signals").hidden = !recording.channels;
  $("figures").hidden = !recording.figures;
  $("figures").classList.toggle("on-video", Boolean(recording.onVideo));
  $("figures").replaceChildren(...(recording.figures ?? []).map(figure));
}

function figure(drawing, view, views) {
  const [{ recording, frame, magnified }, room] = [state, $("figures")];
  const pixel = Math.max((drawing.size[0] * views.length) / room.clientWidth, drawing.size[1] / room.clientHeight);
  const thickness = recording.onVideo ? 0.7 : 1; // The animal must show beneath its skeleton.
  const layer = (frame, kind) => {
    const points = numbers(frame);
    const own = sketch(drawing, points.subarray((view * points.length) / views.length), (thickness * pixel) / magnified);
    own.classList.add(kind);
    return own;
  };
  const earlier = TRAIL_SECONDS.map((seconds) => recording.frameAt(recording.time(frame) - seconds));
  const behind = recording.onVideo ? [] : [...earlier.map((each) => layer(each, "trail")), layer(frame, "body")];
  const caption = make("figcaption", {}, views.length > 1 ? ["From above", "From the side"][view] : "");
  return make("figure", {}, ...behind, layer(frame, "now"), caption);
}

onUpdate(() => {
  paint();
  if (state.recording.channels) paintSignals($("signals"), numbers);
});
