// Lays the page out from the run's summary and a sample of metrics.jsonl.

const RELOAD_MS = 5000;

const run = JSON.parse(element("run").textContent);
const { summary } = run;
const lines = element("lines").textContent.split("\n").flatMap(parsed).sort((a, b) => a.step - b.step);
const [logs, passes, tests] = ["log", "pass", "test"].map((event) => lines.filter((line) => line.event === event));
const trained = lines.filter((line) => line.event !== "test");
const metrics = Object.keys(summary.train).filter((name) => name !== "loss");
const [scoredName, scored] = summary.test ? ["test", summary.test] : ["validation", summary.valid];

function parsed(text) {
  try {
    return [JSON.parse(text)];
  } catch {
    return [];
  }
}

function series(name, index, source, pick, style = {}) {
  return { name, color: color(index), points: source.map((line) => [line.step, pick(line)]), ...style };
}

function drawHeader() {
  document.title = `sculler: ${run.state} at step ${summary.steps}`;
  element("state").textContent = element("state").className = run.state;
  const written = new Date(run.written * 1000).toLocaleString();
  element("updated").textContent = `${written} · version ${run.version} · ${summary.kernel}`;
  element("net").textContent = run.net;
}

function drawTiles() {
  const [side, figures] = scored ? [scoredName, scored] : ["train", summary.train];
  for (const name of [...metrics, "loss"]) tile(`${side} ${name}`, figure(figures[name]));
  tile("examples", short(summary.examples));
  tile("examples a second", short(summary.examples_per_s, 3));
  tile("steps", summary.steps.toLocaleString("en"));
  tile("passes", `${summary.passes} of ${run.passes}`);
  tile("training time", duration(summary.seconds));
  if (Number.isFinite(summary.best_step)) tile("best step", summary.best_step.toLocaleString("en"));
  if (summary.skipped_rows > 0) tile("bad rows skipped", summary.skipped_rows.toLocaleString("en"));
}

function drawFigure(name) {
  const recentNames = Object.keys(trained.at(-1)?.recent ?? {});
  const recent = name === "loss" ? name : recentNames.find((key) => key.replace(/_last_\d+$/, "") === name);
  const recentName = name === "loss" ? "recent" : `last ${recent?.slice(name.length + "_last_".length)} steps`;
  // With passes much shorter than the gaps between points, a pass's mean so far is noise.
  const means = passes.length > logs.length / 2 ? passes : trained;
  lineChart(name, [
    series(recentName, 0, logs, (line) => line.recent?.[recent], { faint: true }),
    series("train", 0, means, (line) => line.train?.[name]),
    series("validation", 2, tests, (line) => line.valid?.[name]),
    series("test", 1, tests, (line) => line.test?.[name]),
  ]);
}

function drawThroughput() {
  let before = { examples: 0, seconds: 0 };
  const rates = [];
  for (const line of trained) {
    // Two lines that are a moment apart give no useful rate.
    if (line.seconds - before.seconds < summary.seconds / 200) continue;
    rates.push({ step: line.step, rate: (line.examples - before.examples) / (line.seconds - before.seconds) });
    before = line;
  }
  lineChart("Throughput", [series("examples a second", 3, rates, (line) => line.rate)], { fromZero: true });
}

function drawTables() {
  const latest = Object.entries(trained.at(-1)?.table_rows ?? {});
  const largest = latest.sort((a, b) => b[1] - a[1]).slice(0, COLORS);
  const title = latest.length > largest.length ? `Rows of the ${COLORS} largest tables` : "Table rows";
  const rows = ([name], index) => series(name, index, trained, (line) => line.table_rows?.[name]);
  lineChart(title, largest.map(rows), { fromZero: true });
}

function drawIncidents() {
  const row = (kind, cells) => {
    const line = add(element("incidents"), "tr", {});
    for (const cell of cells) add(line, kind, {}, cell);
  };
  element("failures").hidden = run.incidents.length === 0;
  row("th", ["from step", "waited", "steps repeated", "after"]);
  for (const { step, seconds, repeated_steps: steps, what } of run.incidents) {
    row("td", [String(step), seconds === null ? "?" : duration(seconds), String(steps ?? "?"), what]);
  }
}

drawHeader();
drawTiles();
drawIncidents();
["loss", ...metrics].forEach(drawFigure);
drawThroughput();
if (run.roc) scoreCharts(run, ` of the latest ${scoredName}`, color(summary.test ? 1 : 2));
drawTables();
shareChart("Where trainer 0's time went", Object.entries(summary.time));
if (!scored) element("hint").hidden = false;
if (run.state === "running") setTimeout(() => location.reload(), RELOAD_MS);
