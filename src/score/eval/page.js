// Lays out the page of `eval --report`.

const evaluation = JSON.parse(element("evaluation").textContent);
const { examples, ...figures } = evaluation.figures;
const names = Object.keys(figures);

// The first cell is users' text, and the others are numbers.
function tableRow(id, kind, [first, ...others]) {
  const row = add(element(id), "tr");
  add(row, kind, first === "" ? { class: "empty" } : {}, first || "(empty)");
  for (const cell of others) add(row, kind, { class: "number" }, cell);
  return row;
}

function drawImportance() {
  const largest = evaluation.importance[0]?.[1];
  tableRow("importance", "th", ["column", "rise in loss"]);
  for (const [column, rise] of evaluation.importance) {
    const cell = add(tableRow("importance", "td", [column, figure(rise)]), "td", { class: "bar" });
    const percent = rise > 0 ? (100 * rise) / largest : 0;
    add(add(cell, "div", { class: "track" }), "div", { style: `width: ${percent}%; background: ${color(0)}` });
  }
}

function drawSlices({ column, values }) {
  element("slices-title").textContent = `Slices by ${column}`;
  tableRow("slices", "th", [column, "examples", ...names]);
  for (const [value, slice] of values) {
    const cells = names.map((name) => (slice[name] === null ? "-" : figure(slice[name])));
    tableRow("slices", "td", [value, slice.examples.toLocaleString("en"), ...cells]);
  }
}

document.title = `sculler: ${evaluation.model}`;
element("updated").textContent = `${evaluation.model} on ${evaluation.data}`;
tile("examples", examples.toLocaleString("en"));
for (const name of names) tile(name, figure(figures[name]));
if (evaluation.roc) scoreCharts(evaluation, "", color(0));
else element("no-curves").hidden = false;
drawImportance();
if (evaluation.slices) drawSlices(evaluation.slices);
else element("no-slices").hidden = false;
