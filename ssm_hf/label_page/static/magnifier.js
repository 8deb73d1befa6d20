// The wheel magnifies the picture around the pointer, since animals are small in their arena. Dragging moves it.
import { $, state, update } from "./state.js";

const MOST = 12;

let [left, top] = [0, 0];

function place(magnified, x, y) {
  const within = (offset, length) => Math.min(0, Math.max(offset, length * (1 - magnified)));
  [left, top] = [within(x, $("stage").clientWidth), within(y, $("stage").clientHeight)];
  $("scene").style.transform = `translate(${left}px, ${top}px) scale(${magnified})`;
  update({ magnified });
}

$("stage").addEventListener("wheel", (event) => {
  if (!state.recording || state.recording.channels) return;
  event.preventDefault();
  const corner = $("stage").getBoundingClientRect();
  const [x, y] = [event.clientX - corner.x, event.clientY - corner.y];
  const magnified = Math.max(1, Math.min(state.magnified * Math.exp(-0.002 * event.deltaY), MOST));
  const growth = magnified / state.magnified;
  place(magnified, x - growth * (x - left), y - growth * (y - top));
});
$("stage").addEventListener("pointermove", (event) => {
  if (event.buttons === 1) place(state.magnified, left + event.movementX, top + event.movementY);
});
$("stage").addEventListener("dblclick", () => place(1, 0, 0));
