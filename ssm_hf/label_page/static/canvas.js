// What the timeline and the signals share.

// A canvas's context, cleared, sharp and in the page's pixels, with its size and a reader of the theme's colours.
export function surface(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const [across, down] = [width, height].map((length) => Math.round(length * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  const [pen, style] = [canvas.getContext("2d"), getComputedStyle(canvas)];
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: `12px ${style.fontFamily}`, textBaseline: "middle" });
  return { pen, width, height, color: (name) => style.getPropertyValue(`--${name}`) };
}

export function box(pen, fillStyle, x, y, width, height, globalAlpha = 1) {
  Object.assign(pen, { fillStyle, globalAlpha }).fillRect(x, y, width, height);
  pen.globalAlpha = 1;
}

export function write(pen, fillStyle, text, x, y, room = Infinity) {
  let letters = text.length;
  const cut = () => (letters < text.length ? `${text.slice(0, letters)}…` : text);
  while (letters > 1 && pen.measureText(cut()).width > room) letters -= 1;
  Object.assign(pen, { fillStyle }).fillText(cut(), x, y);
}

// The left edge and the width of each span that shows. Spans that share a pixel become one.
export function bars(spans, x, left, right) {
  const found = [];
  for (const [start, end] of spans ?? []) {
    const [from, to, last] = [Math.max(x(start), left - 2), Math.min(x(end), right + 2), found.at(-1)];
    if (to < from) continue;
    if (last && from < last[0] + last[1] + 0.5) last[1] = Math.max(to - last[0], last[1]);
    else found.push([from, Math.max(to - from, 1)]);
  }
  return found;
}
