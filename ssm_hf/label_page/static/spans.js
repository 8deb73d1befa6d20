// Stretches of time, as lists of [start, end] in order. Lanes are a Map from labels to such lists.
import { WATCHED } from "./state.js";

// Tables give times to the millisecond.
export const SLACK = 0.00051;

export function joined(spans) {
  const result = [];
  for (const [start, end] of spans.toSorted((a, b) => a[0] - b[0])) {
    const last = result.at(-1);
    if (last && start <= last[1] + 2 * SLACK) last[1] = Math.max(last[1], end);
    else result.push([start, end]);
  }
  return result;
}

export function within(spans, start, end) {
  const touching = spans.filter(([a, b]) => b > start + SLACK && a < end - SLACK);
  return touching.map(([a, b]) => [Math.max(a, start), Math.min(b, end)]);
}

export const without = (spans, start, end) => [...within(spans, -Infinity, start), ...within(spans, end, Infinity)];
export const spanAt = (spans, seconds) => spans?.find(([a, b]) => a - SLACK <= seconds && seconds < b - SLACK);
export const covers = (spans, start, end) => spanAt(spans, start)?.[1] >= end - SLACK;

// What the server will make of the same changes, so that the page need not wait for it.
export function changed(lanes, changes) {
  const result = new Map(lanes);
  for (const { start, end, label, on } of changes) {
    const labels = on ? [label, WATCHED] : label === WATCHED ? [...result.keys()] : [label];
    for (const each of labels) {
      const spans = result.get(each) ?? [];
      result.set(each, on ? joined([...spans, [start, end]]) : without(spans, start, end));
    }
  }
  return result;
}
