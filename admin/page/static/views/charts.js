// Calls, errors and latency over time, as three small bar charts.

import { get } from "../lib/api.js";
import { fill, h, svg } from "../lib/dom.js";
import { duration, momentText, number } from "../lib/format.js";
import { muted } from "../lib/widgets.js";

export const RANGES = [
  { title: "Last hour", start: "1 hour ago", stepMinutes: 2, steps: 30 },
  { title: "Last 24 hours", start: "24 hours ago", stepMinutes: 30, steps: 48 },
  { title: "Last 7 days", start: "7 days ago", stepMinutes: 240, steps: 42 },
];
const NOTHING = { calls: 0, errors: 0, timedCalls: 0, totalMs: 0 };
const CHARTS = [
  { kind: "calls", title: "Calls", of: (sums) => sums.calls, text: number },
  { kind: "errors", title: "Errors", of: (sums) => sums.errors, text: number },
  {
    kind: "latency",
    title: "Mean latency",
    of: (sums) => (sums.timedCalls ? sums.totalMs / sums.timedCalls : 0),
    text: (ms) => (ms ? duration(ms) : "–"),
  },
];
const HEIGHT = 48;

const added = (a, b) =>
  Object.fromEntries(Object.keys(NOTHING).map((name) => [name, a[name] + b[name]]));

export function charts() {
  const element = h("div.charts");
  const buckets = new Map();
  let shownFor, cursor;

  async function load(filters, range, isWanted) {
    const stepMs = range.stepMinutes * 60_000;
    const first = (Math.floor(Date.now() / stepMs) - range.steps + 1) * stepMs;
    const subject = JSON.stringify([filters, range]);
    const series = await get("/logs/series", {
      ...filters,
      since: new Date(first).toISOString(),
      stepMinutes: range.stepMinutes,
      after: subject === shownFor && cursor,
    });
    if (!isWanted()) return;
    [shownFor, cursor] = [subject, series.endCursor];
    if (!series.continues) buckets.clear();
    for (const bucket of series.items) {
      const start = Date.parse(bucket.start);
      buckets.set(start, added(buckets.get(start) ?? NOTHING, bucket));
    }
    const starts = Array.from({ length: range.steps }, (_, index) => first + index * stepMs);
    draw(
      starts.map((start) => ({ start, ...(buckets.get(start) ?? NOTHING) })),
      range,
    );
  }

  function draw(steps, range) {
    const figures = CHARTS.map((chart) => figure(chart, steps, range));
    if (!figures.every((one, index) => one.isEqualNode(element.children[index])))
      fill(element, figures);
  }

  draw([], RANGES[0]); // holds the place, so that the list does not jump
  return { element, load };
}

function figure({ kind, title, of, text }, steps, range) {
  const peak = Math.max(0, ...steps.map(of));
  const total = steps.length ? text(of(steps.reduce(added, NOTHING))) : "…";
  const bar = (step, index) => {
    const value = of(step);
    const height = value ? Math.max(2, (value / peak) * HEIGHT) : 1;
    const place = { x: index + 0.14, width: 0.72, y: HEIGHT - height, height };
    const tip = svg("title", {}, `From ${momentText(step.start)}: ${text(value)}`);
    return svg(`rect.${value ? "" : "zero"}`, place, tip);
  };
  const picture = {
    viewBox: `0 0 ${range.steps} ${HEIGHT}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${title}, ${range.title.toLowerCase()}: ${total}, peak ${text(peak)}`,
  };
  return h(
    `figure.card.chart.${kind}`,
    {},
    h("figcaption", {}, muted(title), h("strong", {}, total)),
    svg("svg", picture, steps.map(bar)),
    h("div.axis", {}, muted(range.start), peak > 0 && muted(`peak ${text(peak)}`), muted("now")),
  );
}
