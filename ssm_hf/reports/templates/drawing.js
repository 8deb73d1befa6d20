// Elements and stick figures, for the demo and the labelling page. Children that are strings stay text.

export function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  made.append(...children);
  return made;
}

// `points` has x and y of each point in turn, negative or NaN where it is unseen. `pixel` is a screen's, in their units.
export function sketch({ skeleton, size, bones, colors }, points, pixel) {
  const { keypoints, animals, landmarks } = skeleton;
  const places = (names, from) =>
    names.map((name, index) => {
      const [x, y] = points.subarray(2 * (from + index));
      return x >= 0 ? { x, y, index, title: shape("title", {}, name) } : null;
    });
  const bodies = colors.map((color, animal) => {
    const body = places(keypoints, animal * keypoints.length);
    const seen = body.filter(Boolean);
    const joined = bones.map((bone) => bone.map((end) => body[end])).filter((ends) => ends.every(Boolean));
    const line = { stroke: color, "stroke-width": 2 * pixel, "stroke-linecap": "round" };
    return shape(
      "g",
      { fill: color },
      ...joined.map(([a, b]) => shape("line", { x1: a.x, y1: a.y, x2: b.x, y2: b.y, ...line })),
      ...seen.map(({ x, y, index, title }) => shape("circle", { cx: x, cy: y, r: (index ? 2.5 : 5) * pixel }, title)),
      ...seen.slice(0, 1).map(({ x, y }) => shape("text", { x: x + 7 * pixel, y, "font-size": 12 * pixel }, animal + 1)),
    );
  });
  const box = { width: 6 * pixel, height: 6 * pixel, fill: "none", stroke: "#cbd2d9", "stroke-width": pixel };
  const fixed = places(landmarks, animals * keypoints.length)
    .filter(Boolean)
    .map(({ x, y, title }) => shape("rect", { x: x - 3 * pixel, y: y - 3 * pixel, ...box }, title));
  return shape("svg", { class: "sketch", viewBox: `0 0 ${size.join(" ")}` }, ...fixed, ...bodies);
}
