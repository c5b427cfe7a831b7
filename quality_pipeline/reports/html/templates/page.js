
// The page reads well without this. It draws a table's charts once that is opened, follows links and finds tables.
"use strict";
const sheets = [...document.querySelectorAll(".sheet")];
const charts = new Map(Object.entries(JSON.parse(document.getElementById("charts").textContent)));
const drawn = new WeakSet();
const HEIGHT = 150, DAY = 86400;

const formats = new Map();
function dated(seconds, options) {
  const key = JSON.stringify(options);
  if (!formats.has(key)) formats.set(key, new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", ...options }));
  return formats.get(key).format(seconds * 1000);
}
const exact = new Intl.NumberFormat("en", { maximumSignificantDigits: 12 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
const percentage = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 3 });
const colour = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(name);

function chart(figure, times, [values, marks, percent], width) {
  const daily = times.every((time) => time % DAY === 0), faulted = new Set(marks);
  const whole = !percent && values.every((value) => value % 1 === 0);
  const clock = { hour: "2-digit", minute: "2-digit" }, day = { day: "numeric", month: "short" };
  const tell = (index) => {
    const value = values[index] === null ? "not measured" : (percent ? percentage : exact).format(values[index]);
    const when = dated(times[index], { weekday: "short", ...day, year: "numeric", ...(daily ? {} : clock) });
    figure.querySelector("output").textContent = `${when}: ${value}`;
  };
  const tick = (time, step) =>
    dated(time, step >= 28 * DAY ? { month: "short", year: "numeric" } : step >= DAY ? day
      : step >= 60 ? clock : { ...clock, second: "2-digit" });
  const axis = { stroke: colour("--quiet"), font: "11px system-ui, sans-serif", ticks: { show: false } };
  const steps = [1, 2, 7, 14, 30, 60, 90, 180, 365, 730, 1825].map((days) => days * DAY);
  const options = {
    width,
    height: HEIGHT,
    padding: [8, 26, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    tzDate: (time) => uPlot.tzDate(new Date(time * 1000), "UTC"),
    scales: { y: { range: (_, low, high) => uPlot.rangeNum(Math.min(low, 0), Math.max(high, 0) || +!low, 0.1, true) } },
    axes: [
      { ...axis, size: 24, space: 70, grid: { show: false }, ...(daily ? { incrs: steps } : {}),
        values: (_, ticks, index, space, step) => ticks.map((time) => tick(time, step)) },
      { ...axis, size: 48, space: 28, grid: { stroke: colour("--line"), width: 1 },
        values: (_, ticks) => ticks.map((n) => (whole && n % 1 ? "" : (percent ? percentage : compact).format(n))) },
    ],
    series: [
      {},
      { stroke: colour("--link"), fill: "#4b82e91c", width: 1.5, spanGaps: true },
      { stroke: "#d23b31", paths: () => null, points: { show: true, size: 7, fill: "#d23b31" } },
    ],
    hooks: { setCursor: [(plot) => tell(plot.cursor.idx ?? times.length - 1)] },
  };
  tell(times.length - 1);
  const place = figure.querySelector(".chart");
  const plot = new uPlot(options, [times, values, values.map((v, index) => (faulted.has(index) ? v : null))], place);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw(false));
  new ResizeObserver(() => place.clientWidth && plot.setSize({ width: place.clientWidth, height: HEIGHT })).observe(place);
}

function draw(wanted) {
  const fresh = wanted.filter((sheet) => charts.has(sheet.dataset.name) && !drawn.has(sheet));
  const width = fresh[0]?.querySelector(".chart").clientWidth;
  for (const sheet of fresh) {
    const { times, lines } = charts.get(sheet.dataset.name);
    drawn.add(sheet);
    sheet.querySelectorAll(".trends figure").forEach((figure, index) => chart(figure, times, lines[index], width));
  }
}

// A link leads to a table, or to a partition within one.
function reveal(hash) {
  const target = hash && document.getElementById(hash.slice(1)), sheet = target?.closest?.(".sheet");
  if (!sheet) return;
  sheet.hidden = false;
  sheet.open = target.open = true;
  if (target !== sheet) target.parentElement.open = true;
  target.scrollIntoView();
}

for (const sheet of sheets) sheet.addEventListener("toggle", () => sheet.open && draw([sheet]));
addEventListener("click", (event) => reveal(event.target.closest("a")?.getAttribute("href")));
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash);

const find = document.getElementById("find"), found = document.getElementById("found"), LINKS = 20;
if (find) {
  find.parentElement.hidden = false;
  find.addEventListener("input", () => {
    const wanted = find.value.trim();
    for (const sheet of sheets) sheet.hidden = !sheet.dataset.name.toLowerCase().includes(wanted.toLowerCase());
    const matches = wanted ? sheets.filter((sheet) => !sheet.hidden) : [];
    const link = (sheet) => Object.assign(document.createElement("a"), { href: "#" + sheet.id, textContent: sheet.dataset.name });
    found.replaceChildren(...matches.slice(0, LINKS).map(link));
    if (matches.length > LINKS) found.append(`and ${matches.length - LINKS} more`);
    if (wanted && !matches.length) found.append(`No table has "${wanted}" in its name.`);
  });
  find.addEventListener("keydown", (event) => event.key === "Enter" && found.querySelector("a")?.click());
}

// In a diagram that is larger than its frame, start at the worst table.
const frame = document.querySelector(".diagram");
const first = sheets.length && frame?.querySelector(`a[href="#${sheets[0].id}"]:not(.healthy, .unbuilt)`);
if (first) {
  const box = first.getBoundingClientRect(), around = frame.getBoundingClientRect();
  if (box.right > around.right) frame.scrollLeft = box.left - around.left - (around.width - box.width) / 2;
  if (box.bottom > around.bottom) frame.scrollTop = box.top - around.top - around.height / 2;
}

// Paper gets every listed table in full if they are few, and else a line for each and those that are open.
let opened = [];
addEventListener("beforeprint", () => {
  const listed = sheets.filter((sheet) => !sheet.hidden), few = listed.length <= 20 ? listed : [];
  opened = [...few, ...document.querySelectorAll("#problems details")].filter((details) => !details.open);
  for (const details of opened) details.open = true;
  draw(few);
});
addEventListener("afterprint", () => opened.forEach((details) => (details.open = false)));
