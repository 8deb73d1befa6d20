// The pointer on the timeline: scrub, select, drag a bout's edge, and zoom with the wheel.
import { movedEdge } from "./editing.js";
import { goTo } from "./playback.js";
import { save } from "./saving.js";
import { spanAt } from "./spans.js";
import { $, act, behaviours, guessed, lanes, state, update } from "./state.js";
import { laneHeight, LANES, LEFT, OVERVIEW, RULER, scale } from "./timeline.js";
import { centre, pan, zoom } from "./zoom.js";

const [GRIP_PIXELS, CLICK_PIXELS] = [6, 3];
const canvas = $("timeline");

let gesture = null;
let wanted = null;

const secondsAt = (event) => scale(state.view).secondsAt(event.offsetX);
const labelAt = (event) => behaviours()[Math.floor((event.offsetY - LANES) / laneHeight())]?.name;

// Of the frames that a quick hand asks for while one is loading, only the last is shown.
function scrub(frame) {
  const isAsked = wanted !== null;
  wanted = frame;
  if (!isAsked) act(() => goTo([wanted, (wanted = null)][0]));
}

function edgeAt(event) {
  const [label, { x }] = [labelAt(event), scale(state.view)];
  const edges = (lanes().get(label) ?? []).flatMap(([start, end]) => [
    { label, side: "start", at: start, other: end },
    { label, side: "end", at: end, other: start },
  ]);
  const distance = ({ at }) => Math.abs(x(at) - event.offsetX);
  return edges.filter((edge) => distance(edge) <= GRIP_PIXELS).sort((a, b) => distance(a) - distance(b))[0];
}

// The picture shows the bout's first or last frame, wherever its edge is.
function dragEdge({ label, side, at, other }, event) {
  const { recording } = state;
  const [seconds, frame] = [secondsAt(event), recording.frameAt(secondsAt(event))];
  const nearest = frame + (2 * seconds > recording.time(frame) + recording.time(frame + 1));
  const limit = recording.frameFrom(other);
  const edge = side === "end" ? Math.max(nearest, limit + 1) : Math.min(nearest, limit - 1);
  const to = recording.time(Math.max(0, Math.min(edge, recording.frames)));
  update({ dragged: to === at ? [] : movedEdge(label, side, at, to), selection: null });
  scrub(side === "end" ? edge - 1 : edge);
}

function click(event) {
  const [label, seconds] = [labelAt(event), secondsAt(event)];
  const [own, guess] = [lanes(), guessed()?.lanes].map((each) => spanAt(each?.get(label), seconds));
  const isLow = (event.offsetY - LANES) % laneHeight() > 0.6 * laneHeight();
  const [start, end] = (isLow ? (guess ?? own) : (own ?? guess)) ?? [];
  update({ selection: end ? { ...state.recording.snapped({ start, end }), label } : null });
  scrub(state.recording.frameAt(seconds));
}

function move(event) {
  const { recording } = state;
  if (gesture.y < OVERVIEW) {
    const seconds = scale([0, recording.seconds]).secondsAt(event.offsetX);
    centre(seconds);
    return scrub(recording.frameAt(seconds));
  }
  const frame = recording.frameAt(secondsAt(event));
  gesture.moved ||= Math.abs(event.offsetX - gesture.x) > CLICK_PIXELS;
  if (gesture.y < RULER) update({ selection: null });
  else if (!gesture.moved) return;
  else if (gesture.edge) return dragEdge(gesture.edge, event);
  else update({ selection: recording.span(gesture.frame, frame) });
  scrub(frame);
}

canvas.addEventListener("pointerdown", (event) => {
  if (event.button || !state.recording || event.offsetX < LEFT - GRIP_PIXELS) return;
  canvas.setPointerCapture(event.pointerId);
  gesture = { x: event.offsetX, y: event.offsetY, edge: edgeAt(event), frame: state.recording.frameAt(secondsAt(event)) };
  move(event);
});

canvas.addEventListener("pointermove", (event) => {
  if (gesture) move(event);
  else if (state.recording) canvas.style.cursor = edgeAt(event) ? "ew-resize" : event.offsetY < RULER ? "pointer" : "";
});

canvas.addEventListener("pointerup", (event) => {
  if (state.dragged) save(state.dragged);
  else if (gesture && !gesture.moved && gesture.y >= RULER) click(event);
});

canvas.addEventListener("lostpointercapture", () => {
  gesture = null;
  update({ dragged: null });
});

canvas.addEventListener("wheel", (event) => {
  // Over the names the wheel scrolls a long list of behaviours.
  if (!state.recording || event.offsetX < LEFT) return;
  event.preventDefault();
  const isSideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
  if (isSideways) pan((event.deltaX || event.deltaY) / canvas.clientWidth);
  else zoom(Math.exp(event.deltaY * (event.ctrlKey ? 0.01 : 0.002)), secondsAt(event));
});
