// The timeline: the whole recording on top, then a ruler, the watched time, and a lane for each behaviour.
import { bars, box, surface, write } from "./canvas.js";
import { shownLanes } from "./editing.js";
import { $, behaviours, clock, guessed, isCheck, onUpdate, state, WATCHED } from "./state.js";

export const [LEFT, RIGHT] = [132, 12];
export const [OVERVIEW, RULER, LANES] = [26, 50, 70]; // Where the first two end, and where the behaviours start.
const TICKS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14400];

export const laneHeight = () => Math.round(Math.max(20, Math.min(42, 220 / behaviours().length)));

export function scale([start, end]) {
  const width = $("timeline").clientWidth - LEFT - RIGHT;
  return {
    x: (seconds) => LEFT + (width * (seconds - start)) / (end - start),
    secondsAt: (x) => start + ((x - LEFT) * (end - start)) / width,
  };
}

function paintOverview({ pen, width, color }, shown) {
  const [{ x }, right] = [scale([0, state.recording.seconds]), width - RIGHT];
  box(pen, color("unwatched"), LEFT, 6, right - LEFT, 14);
  for (const { name, color: own } of [{ name: WATCHED, color: color("watched") }, ...behaviours()]) {
    for (const [left, length] of bars(shown.get(name), x, LEFT, right)) box(pen, own, left, 6, length, 14);
  }
  const [[left, length]] = bars([state.view], x, LEFT, right);
  Object.assign(pen, { strokeStyle: color("ink"), lineWidth: 1.5 }).strokeRect(left - 1, 4, length + 2, 18);
}

function paintRuler({ pen, width, height, color }, { x }) {
  const { recording, view } = state;
  const tick = TICKS.find((seconds) => x(seconds) - x(0) > 84) ?? 86400;
  for (let count = Math.ceil(view[0] / tick); count * tick <= view[1]; count++) {
    const [at, text] = [Math.round(x(count * tick)), clock(count * tick, tick < 0.1 ? 2 : tick < 1 ? 1 : 0)];
    box(pen, color("muted"), at, RULER - 16, 1, 16, 0.5);
    if (at + pen.measureText(text).width + 4 < width - RIGHT) write(pen, color("muted"), text, at + 4, RULER - 10);
  }
  const [first, last] = view.map((seconds) => recording.frameAt(seconds));
  for (let frame = first; (last - first) * 12 < width && frame <= last; frame++) {
    box(pen, color("ink"), Math.round(x(recording.time(frame))), RULER, 1, height, 0.1);
  }
}

let hatching = null;

function paintUnwatched({ pen, width, height, color }, shown, spansOf) {
  if (hatching?.color !== color("hatch")) {
    const tile = new OffscreenCanvas(8, 8).getContext("2d");
    Object.assign(tile, { strokeStyle: color("hatch") }).stroke(new Path2D("M-2 10L10 -2M-1 1L1 -1M7 9L9 7"));
    hatching = { color: color("hatch"), pattern: pen.createPattern(tile.canvas, "repeat") };
  }
  box(pen, hatching.pattern, LEFT, RULER, width, height);
  for (const [left, length] of spansOf(state.seen)) box(pen, color("watched"), left, RULER + 8, length, 4);
  for (const [left, length] of isCheck() ? [] : spansOf(state.recording.checks.get(WATCHED))) {
    box(pen, color("check"), left, RULER + 4, length, 12);
  }
  for (const [left, length] of spansOf(shown.get(WATCHED))) {
    box(pen, color("card"), left, RULER, length, height);
    box(pen, color("watched"), left, RULER + 4, length, 12);
  }
  for (const [left, length] of spansOf(state.recording.gaps)) {
    box(pen, color("muted"), left, LANES, length, height, 0.22);
    if (length > 90) write(pen, color("muted"), "not measured", left + 6, LANES + 10);
  }
}

function paintLikelihood({ pen, width }, { secondsAt }, sums, color, bottom, height) {
  const rowAt = (x) => Math.max(0, Math.floor(secondsAt(x) * state.project.rowRate));
  pen.beginPath();
  pen.moveTo(LEFT, bottom);
  for (let x = LEFT; x <= width - RIGHT; x++) {
    const first = Math.min(rowAt(x), sums.length - 2);
    const stop = Math.min(Math.max(rowAt(x + 1), first + 1), sums.length - 1);
    pen.lineTo(x, bottom - (height * (sums[stop] - sums[first])) / (255 * (stop - first)));
  }
  pen.lineTo(width - RIGHT, bottom);
  Object.assign(pen, { fillStyle: color, globalAlpha: 0.28 }).fill();
  pen.globalAlpha = 1;
}

// A label fills the upper half of its lane, and a guess is outlined in the lower half.
function paintLane(sheet, axis, { name, color }, top, spans, spansOf) {
  const [{ pen }, lane, guess] = [sheet, laneHeight(), guessed()];
  box(pen, sheet.color("line"), LEFT, top, sheet.width, 1);
  if (guess?.sums.has(name)) paintLikelihood(sheet, axis, guess.sums.get(name), color, top + lane, lane - 2);
  for (const [left, length] of spansOf(guess?.lanes.get(name))) {
    pen.setLineDash(length > 12 ? [4, 3] : []);
    Object.assign(pen, { strokeStyle: color, lineWidth: 1.5 });
    if (length > 3) pen.strokeRect(left, top + 0.62 * lane, length, 0.38 * lane - 3);
    else box(pen, color, left, top + 0.62 * lane, length, 0.38 * lane - 3, 0.6);
  }
  pen.setLineDash([]);
  for (const [left, length] of spansOf(spans)) {
    box(pen, color, left, top + 3, length, 0.5 * lane - 1);
    for (const at of length > 24 ? [left + 3, left + length - 5] : []) box(pen, "#fff", at, top + 6, 2, 0.5 * lane - 7, 0.7);
  }
}

function paintMarks({ pen, width, height, color }, { x }, spansOf) {
  const { clip, selection, recording, frame } = state;
  for (const [left, length] of clip ? spansOf([[-1e9, clip.start], [clip.end, 1e9]]) : []) {
    box(pen, color("page"), left, RULER, length, height, 0.4);
  }
  for (const [left, length] of spansOf(clip && [[clip.start, clip.end]])) box(pen, color("ink"), left, RULER - 2, length, 2);
  for (const [left, length] of spansOf(selection && [[selection.start, selection.end]])) {
    const lane = behaviours().findIndex(({ name }) => name === selection.label);
    const [top, tall] = lane < 0 ? [RULER, height - RULER - 1] : [LANES + lane * laneHeight(), laneHeight()];
    box(pen, color("accent"), left, top, length, tall, 0.08);
    Object.assign(pen, { strokeStyle: color("accent"), lineWidth: 2 }).strokeRect(left, top, length, tall);
  }
  const [left, right] = [frame, frame + 1].map((each) => x(recording.time(each)));
  box(pen, color("ink"), left, RULER, right - left, height, 0.14);
  box(pen, color("ink"), left - 0.75, RULER - 18, 1.5, height);
  pen.fill(new Path2D(`M${left - 5} ${RULER - 20}h10l-5 7z`));
}

onUpdate(() => {
  $("timeline").style.height = `${LANES + Math.max(behaviours().length, 1) * laneHeight()}px`;
  const [sheet, axis, shown] = [surface($("timeline")), scale(state.view), shownLanes()];
  const { pen, width, height, color } = sheet;
  const spansOf = (spans) => bars(spans, axis.x, LEFT, width - RIGHT);
  const topOf = (index) => LANES + index * laneHeight();
  write(pen, color("muted"), "Whole recording", 14, 13);
  write(pen, color("muted"), "Watched", 14, RULER + 10);
  behaviours().forEach(({ name, color: own }, index) => {
    box(pen, own, 14, topOf(index) + laneHeight() / 2 - 5, 10, 10);
    write(pen, color("ink"), name, 30, topOf(index) + laneHeight() / 2, LEFT - 36);
  });
  paintOverview(sheet, shown);
  pen.clip(new Path2D(`M${LEFT} ${OVERVIEW}H${width - RIGHT}V${height}H${LEFT}z`));
  paintUnwatched(sheet, shown, spansOf);
  paintRuler(sheet, axis);
  behaviours().forEach((own, index) => paintLane(sheet, axis, own, topOf(index), shown.get(own.name), spansOf));
  paintMarks(sheet, axis, spansOf);
});
