// The learning curve of the live policy, beside the frozen reference or the control group.

import { byId, count, html, percent, svg, update } from "./dom.js";

const STRETCHES = 40;
const LEAST_EVENTS = 5;
const MARGIN = { left: 40, right: 8, top: 8, bottom: 24 };
const MEASURES = {
  error: {
    format: percent,
    tick: (share) => `${+(100 * share).toFixed(2)}%`,
    series: [
      { title: "Live policy", tone: "good", keys: ["error_rate"] },
      {
        title: "Frozen reference",
        tone: "reference",
        keys: ["reference_error_lower", "reference_error_upper"],
      },
    ],
    note:
      "Share of judged words or texts marked wrong, by feedback events learned. The reference answers " +
      "nobody, so marks only bound its errors.",
  },
  loss: {
    format: (loss) => loss.toFixed(3),
    tick: (loss) => `${+loss.toFixed(4)}`,
    series: [
      { title: "Live policy", tone: "good", keys: ["loss"] },
      { title: "Control group", tone: "warning", keys: ["control_loss"] },
    ],
    note: "Mean loss of the outputs shown, by feedback events learned. 0 is perfect.",
  },
  pairs: {
    format: percent,
    tick: (share) => `${+(100 * share).toFixed(2)}%`,
    series: [{ title: "Pairs lost", tone: "good", keys: ["lost_share"] }],
    note: "Share of pairs in which B, drawn against the policy, beat its own A. A tie is half.",
  },
};
const KEYS = Object.values(MEASURES).flatMap(({ series }) => series.flatMap(({ keys }) => keys));

const frame = byId("curve");
let points = [];
let cursor = null; // The point being read, if not the last.
let picked = null; // The measure that the user chose, if any.
let newest = {};

export function showCurve(curve) {
  newest = curve.at(-1) ?? {};
  points = merged(curve);
  draw();
}

// Means over longer stretches: a few sentences alone are mostly noise.
function merged(curve) {
  const total = curve.at(-1)?.events ?? 0;
  const stretches = Math.max(1, Math.min(STRETCHES, Math.floor(total / LEAST_EVENTS)));
  const weighted = curve.map((point, at) => ({
    ...point,
    weight: point.events - (curve[at - 1]?.events ?? 0),
  }));
  const groups = Map.groupBy(weighted, ({ events }) => Math.ceil((events / total) * stretches));
  return [...groups.values()].map((group) => ({
    events: group.at(-1).events,
    ...Object.fromEntries(KEYS.map((key) => [key, mean(group, key)])),
  }));
}

function mean(group, key) {
  const known = group.filter((point) => point[key] != null);
  const sum = (term) => known.reduce((total, point) => total + term(point), 0);
  return known.length
    ? sum((point) => point.weight * point[key]) / sum((point) => point.weight)
    : null;
}

function draw() {
  const measure = chosenMeasure();
  const series = measure.series
    .map((each) => ({ ...each, points: points.filter((point) => point[each.keys[0]] != null) }))
    .filter((each) => each.points.length);
  const read = points[cursor] ?? points.at(-1);
  const figures = series.map((each) => {
    // A stretch without this kind of feedback has no figure; an older one would pass for news.
    const point = each.points.find(({ events }) => events === read.events);
    const values = new Set(each.keys.map((key) => (point ? measure.format(point[key]) : "–")));
    return { ...each, point, text: [...values].join(" – ") };
  });
  update(
    byId("readout"),
    figures.map(({ title, tone, text }) => figure(title, text, tone)),
    series.length > 0 && figure("After events", count(read.events)),
  );
  update(byId("curve-note"), series.length > 0 && measure.note);
  frame.ariaLabel = ["Learning curve", ...figures.map((f) => `${f.title} ${f.text}`)].join(". ");
  update(frame, series.length > 0 && chart(measure, figures, read));
}

// Unless the user has picked one, it is the measure of the feedback that comes now.
function chosenMeasure() {
  const measures = (point) =>
    Object.keys(MEASURES).filter((name) => point[MEASURES[name].series[0].keys[0]] != null);
  const known = new Set(points.flatMap(measures));
  const name = known.has(picked) ? picked : (measures(newest)[0] ?? [...known].at(-1) ?? "loss");
  byId("measure").hidden = known.size < 2;
  for (const input of byId("measure").querySelectorAll("input")) {
    input.parentNode.hidden = !known.has(input.value);
    input.checked = input.value === name;
  }
  return MEASURES[name];
}

function figure(title, text, tone) {
  const term = html("dt", { class: tone && "dot" }, title);
  return html("div", { "data-tone": tone }, term, html("dd", {}, text));
}

function chart(measure, series, read) {
  const { clientWidth: width, clientHeight: height } = frame;
  const values = series.flatMap((each) => each.points.map((point) => point[each.keys.at(-1)]));
  const levels = ticks(Math.max(...values, 0) || 1, 4);
  const last = points.at(-1).events;
  const x = (events) => MARGIN.left + (events / last) * (width - MARGIN.left - MARGIN.right);
  const y = (value) =>
    MARGIN.top + (1 - value / levels.at(-1)) * (height - MARGIN.top - MARGIN.bottom);
  const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
  const stops = ticks(last, width / 110).filter((at) => Number.isInteger(at) && at <= last);
  return svg(
    "svg",
    { width, height, "aria-hidden": true },
    levels.flatMap((level) => [
      svg("path", { class: "rule", d: `M${x(0)},${y(level)}H${x(last)}` }),
      svg("text", { x: x(0) - 8, y: y(level) + 4, "text-anchor": "end" }, measure.tick(level)),
    ]),
    stops.map((at) =>
      svg("text", { x: x(at), y: height - 4, "text-anchor": "middle" }, short.format(at)),
    ),
    points[cursor] &&
      svg("path", { class: "cursor", d: `M${x(read.events)},${MARGIN.top}V${y(0)}` }),
    series.toReversed().map((each) => drawSeries(each, x, y)),
  );
}

function drawSeries({ tone, keys, points, point }, x, y) {
  const [lower, upper] = keys.map((key) =>
    points.map((each) => `${x(each.events)},${y(each[key])}`),
  );
  const parts = upper
    ? [
        svg("polygon", { class: "band", points: [...lower, ...upper.toReversed()].join(" ") }),
        ...[lower, upper].map((edge) =>
          svg("polyline", { class: "series edge", points: edge.join(" ") }),
        ),
      ]
    : [svg("polyline", { class: "series", points: lower.join(" ") })];
  const dots = (point ? keys : []).map((key) =>
    svg("circle", { class: "point", r: 4.5, cx: x(point.events), cy: y(point[key]) }),
  );
  return svg("g", { "data-tone": tone }, parts, dots);
}

// Round numbers from 0 to at least `top`, in about that many steps.
function ticks(top, steps) {
  const magnitude = 10 ** Math.floor(Math.log10(top / steps));
  const step = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude >= top / steps / 1.25);
  return Array.from({ length: Math.ceil(top / step) + 1 }, (_, at) => at * step);
}

function moveCursor(to) {
  cursor = to;
  draw();
}

frame.addEventListener("pointermove", ({ clientX }) => {
  const { left, width } = frame.getBoundingClientRect();
  const share = (clientX - left - MARGIN.left) / (width - MARGIN.left - MARGIN.right);
  const gaps = points.map(({ events }) => Math.abs(events / points.at(-1).events - share));
  moveCursor(gaps.indexOf(Math.min(...gaps)));
});
frame.addEventListener("keydown", ({ key }) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  const last = points.length - 1;
  if (step) moveCursor(Math.max(0, Math.min(last, (cursor ?? last) + step)));
});
frame.addEventListener("pointerleave", () => moveCursor(null));
frame.addEventListener("blur", () => moveCursor(null));
byId("measure").addEventListener("change", ({ target }) => {
  picked = target.value;
  draw();
});
new ResizeObserver(draw).observe(frame);
