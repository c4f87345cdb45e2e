// Draws cards. Users' text enters the page only as text nodes.
"use strict";

const SVG = "http://www.w3.org/2000/svg";
const BOX = { width: 380, height: 220, left: 46, right: 366, top: 8, bottom: 184 };

const element = (id) => document.getElementById(id);

function add(parent, tag, attributes = {}, ...children) {
  const isSvg = tag === "svg" || parent.namespaceURI === SVG;
  const node = isSvg ? document.createElementNS(SVG, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return parent.appendChild(node);
}

const COLORS = 6;
const color = (index) => `var(--c${index % COLORS})`;

function figure(value) {
  if (!Number.isFinite(value)) return "undefined";
  return Math.abs(value) >= 1e-3 && Math.abs(value) < 1e3 ? value.toFixed(4) : short(value);
}

function short(value, digits = 4) {
  const size = Math.abs(value);
  const notation = size >= 1e15 || (size > 0 && size < 1e-4) ? "scientific" : size >= 1e3 ? "compact" : "standard";
  return value.toLocaleString("en", { notation, maximumSignificantDigits: digits });
}

function duration(seconds) {
  const [unit, size] = [["d", 86400], ["h", 3600], ["min", 60]].find((u) => seconds >= 2 * u[1]) ?? ["s", 1];
  return `${short(seconds / size, 3)} ${unit}`;
}

function tile(label, value) {
  const node = add(element("tiles"), "div", { class: "tile" });
  add(node, "span", {}, label);
  add(node, "b", {}, value);
}

function card(title) {
  const node = add(element("charts"), "section", { class: "card" });
  add(node, "h2", {}, title);
  return node;
}

// Round ticks that cover the values, and the map from a value to its pixel.
function axis(values, from, to, { tight = false, whole = false } = {}) {
  let [low, high] = [Math.min(...values), Math.max(...values)];
  if (high - low <= Math.abs(high) * 1e-6) [low, high] = [low, high + (Math.abs(high) / 10 || 1)];
  const rough = Math.max((high - low) / 5, whole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.floor(low / gap + 1e-9);
  const last = Math.ceil(high / gap - 1e-9);
  if (!tight) [low, high] = [first * gap, last * gap];
  const ticks = Array.from({ length: last - first + 1 }, (_, i) => (first + i) * gap);
  return {
    ticks: ticks.filter((tick) => !tight || (tick >= low && tick <= high)),
    place: (value) => from + ((value - low) / (high - low)) * (to - from),
  };
}

// Each series is { name, color, faint, points: [[x, y], ...] }. `square` gives both axes one range and a diagonal.
function lineChart(title, allSeries, { xLabel = "step", fromZero = false, square = false } = {}) {
  const series = allSeries
    .map((one) => ({ ...one, points: one.points.filter((point) => point.every(Number.isFinite)) }))
    .filter((one) => one.points.length > 0);
  if (series.length === 0) return;
  const node = card(title);
  const legend = add(node, "div", { class: "legend" });
  const svg = add(node, "svg", { viewBox: `0 0 ${BOX.width} ${BOX.height}`, role: "img", "aria-label": title });
  const [xs, ys] = [0, 1].map((side) => series.flatMap((one) => one.points.map((point) => point[side])));
  const both = [...xs, ...ys];
  const x = axis(square ? both : [0, ...xs], BOX.left, BOX.right, { tight: !square, whole: !square });
  const y = axis(square ? both : fromZero ? [0, ...ys] : ys, BOX.bottom, BOX.top);

  for (const tick of y.ticks) {
    add(svg, "line", { x1: BOX.left, x2: BOX.right, y1: y.place(tick), y2: y.place(tick) });
    add(svg, "text", { x: BOX.left - 6, y: y.place(tick) + 4, "text-anchor": "end" }, short(tick, 5));
  }
  const below = (at, down, text) => add(svg, "text", { x: at, y: BOX.bottom + down, "text-anchor": "middle" }, text);
  for (const tick of x.ticks) below(x.place(tick), 16, short(tick, 5));
  const caption = below((BOX.left + BOX.right) / 2, 32, xLabel);
  if (square) add(svg, "line", { class: "guide", x1: BOX.left, y1: BOX.bottom, x2: BOX.right, y2: BOX.top });

  const marks = series.map((one) => {
    const pixels = one.points.map((point) => [x.place(point[0]), y.place(point[1])]);
    const opacity = one.faint ? 0.35 : 1;
    add(svg, "polyline", { points: pixels.join(" "), stroke: one.color, opacity });
    if (pixels.length <= 24 && !one.faint) for (const [cx, cy] of pixels) add(svg, "circle", { cx, cy, r: 2.5, fill: one.color });
    const key = add(legend, "span");
    add(key, "i", { style: `background: ${one.color}; opacity: ${opacity}` });
    return { one, pixels, label: add(key, "span", {}, one.name), dot: add(svg, "circle", { fill: one.color }) };
  });
  readOutOnHover(svg, marks, caption, xLabel);
}

function scoreCharts({ roc, calibration }, ofWhat, color) {
  const square = (xLabel) => ({ xLabel, square: true });
  lineChart(`ROC${ofWhat}`, [{ name: "true positive rate", color, points: roc }], square("false positive rate"));
  lineChart(`Calibration${ofWhat}`, [{ name: "share of positives", color, points: calibration }], square("mean score"));
}

function readOutOnHover(svg, marks, caption, xLabel) {
  svg.onpointermove = (event) => {
    const frame = svg.getBoundingClientRect();
    const pointer = ((event.clientX - frame.left) / frame.width) * BOX.width;
    for (const { one, pixels, label, dot } of marks) {
      const gaps = pixels.map((pixel) => Math.abs(pixel[0] - pointer));
      const nearest = gaps.indexOf(Math.min(...gaps));
      const [cx, cy] = pixels[nearest];
      for (const [name, value] of Object.entries({ cx, cy, r: 4 })) dot.setAttribute(name, value);
      label.textContent = `${one.name} ${short(one.points[nearest][1], 5)}`;
      if (one === marks[0].one) caption.textContent = `${xLabel} ${short(one.points[nearest][0], 6)}`;
    }
  };
  svg.onpointerleave = () => {
    caption.textContent = xLabel;
    for (const { one, label, dot } of marks) {
      label.textContent = one.name;
      dot.setAttribute("r", 0);
    }
  };
}

// Each part is [name, seconds].
function shareChart(title, parts) {
  const total = parts.reduce((sum, part) => sum + part[1], 0);
  if (!(total > 0)) return;
  const node = card(title);
  parts.forEach(([name, seconds], index) => {
    const percent = (100 * seconds) / total;
    const row = add(node, "div", { class: "share" });
    add(row, "span", {}, name);
    add(row, "span", { class: "empty" }, `${duration(seconds)} · ${percent.toFixed(0)}%`);
    add(add(node, "div", { class: "track" }), "div", { style: `width: ${percent}%; background: ${color(index)}` });
  });
}
