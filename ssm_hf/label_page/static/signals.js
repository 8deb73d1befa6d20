// A sensor's channels around the current frame, on top of the bouts that are labelled there.
import { bars, box, surface, write } from "./canvas.js";
import { shownLanes } from "./editing.js";
import { behaviours, state } from "./state.js";

const NAMES = 132;

// How many seconds show on each side.
export const reach = (recording) => Math.max(4, (40 * recording.seconds) / recording.frames);

export function paintSignals(canvas, valuesAt) {
  const { pen, width, height, color } = surface(canvas);
  const { recording, frame, clip } = state;
  const [now, seconds] = [recording.time(frame), reach(recording)];
  const x = (time) => NAMES + ((width - NAMES) * (time - now + seconds)) / (2 * seconds);
  const [first, last] = [now - seconds, now + seconds].map((time) => recording.frameAt(time));
  const values = Array.from({ length: last - first + 1 }, (_, index) => valuesAt(first + index));
  const [top, band, shown] = [40, (height - 48) / recording.channels.length, shownLanes()];
  for (const { name, color } of behaviours()) {
    for (const [left, length] of bars(shown.get(name), x, NAMES, width)) box(pen, color, left, 0, length, height, 0.25);
  }
  recording.channels.forEach(([, low, high], channel) => {
    const y = (value) => top + band * (channel + 0.92 - (0.84 * (value - low)) / (high - low || 1));
    let drawing = false;
    pen.beginPath();
    values.forEach((own, index) => {
      const [least, most, at] = [own[2 * channel], own[2 * channel + 1], x(recording.time(first + index))];
      if (Number.isNaN(least)) return (drawing = false);
      if (!drawing) pen.moveTo(at - 1, y(least));
      pen.lineTo(at, y(least));
      pen.lineTo(at, y(most));
      drawing = true;
    });
    Object.assign(pen, { strokeStyle: color("signal"), lineWidth: 1.25, lineJoin: "round" }).stroke();
  });
  for (const [left, length] of clip ? bars([[-1e9, clip.start], [clip.end, 1e9]], x, NAMES, width) : []) {
    box(pen, color("arena"), left, 0, length, height, 0.5);
  }
  box(pen, color("arena"), 0, 0, NAMES, height);
  recording.channels.forEach(([name], channel) => {
    const value = values[frame - first][2 * channel + 1];
    const [middle, number] = [top + band * (channel + 0.5), Number.isNaN(value) ? "–" : `${+value.toPrecision(4)}`];
    box(pen, "#fff", 0, top + band * channel, width, 1, 0.08);
    write(pen, "#e8edf2", name, 14, middle - (band > 34 ? 8 : 0), NAMES - 20);
    if (band > 34) write(pen, "#93a1b0", number, 14, middle + 8);
  });
  box(pen, "#fff", x(now) - 0.75, 0, 1.5, height);
}
