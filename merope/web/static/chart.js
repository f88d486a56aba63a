// A panel for each score, with a line for each experiment.
import { el, rounded } from "./parts.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [380, 210, 48, 12, 10, 24];
const COLORS = 10;

export const colorOf = (index) => `color${index % COLORS}`;

export function charts(experiments) {
  const keys = [...new Set(experiments.flatMap(({ curves }) => Object.keys(curves)))];
  return el("div.charts", null, keys.map((key) => el("figure", null, el("figcaption", null, key), panel(experiments, key))));
}

function panel(experiments, key) {
  const lines = experiments.map(({ name, curves, color }) => {
    const points = Object.entries(curves[key] ?? {}).filter(([, y]) => typeof y === "number");
    return { name, color, points: points.map(([x, y]) => [Number(x), y]) };
  });
  const all = lines.flatMap((line) => line.points);
  if (!all.length) return el("p.note", null, "No value is a number.");
  const x = axis(all.map((point) => point[0]), LEFT, WIDTH - RIGHT, 1);
  const y = scoreAxis(all.map((point) => point[1]));
  return el(
    "svg.chart",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${key} by epoch` },
    y.ticks.map((tick) => [
      el("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y.at(tick), y2: y.at(tick) }),
      el("text.y", { x: LEFT - 6, y: y.at(tick) + 4 }, rounded(tick)),
    ]),
    x.ticks.map((tick) => el("text.x", { x: x.at(tick), y: HEIGHT - 6 }, tick)),
    lines.filter((line) => line.points.length).map(({ name, color, points }) =>
      el(
        `g.${color}`,
        null,
        el("path", { d: `M${points.map(([a, b]) => `${x.at(a)} ${y.at(b)}`).join("L")}` }, el("title", null, name)),
        points.slice(points.length > 40 ? -1 : 0).map(([a, b]) => el("circle", { cx: x.at(a), cy: y.at(b), r: 1.8 }, el("title", null, `${name}, epoch ${a}: ${rounded(b)}`))),
      ),
    ),
  );
}

const range = (values) => [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];

// On a plain axis, the first epochs of a loss would flatten all that follow.
function scoreAxis(values) {
  const [low, high] = range(values);
  if (low <= 0 || high < 30 * low) return axis(values, HEIGHT - BOTTOM, TOP, 0);
  const powers = axis(values.map(Math.log10), HEIGHT - BOTTOM, TOP, 1);
  return { ticks: powers.ticks.map((power) => 10 ** power), at: (value) => powers.at(Math.log10(value)) };
}

function axis(values, start, end, finest) {
  let [low, high] = range(values);
  if (low === high) high += finest || Math.abs(low) || 1;
  const rough = (high - low) / 5;
  const step = Math.max(finest, [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(rough))).find((each) => each >= rough));
  if (!finest) [low, high] = [Math.floor(low / step) * step, Math.ceil(high / step) * step];
  const ticks = Array.from({ length: 8 }, (_, index) => (Math.ceil(low / step - 1e-9) + index) * step).filter((tick) => tick <= high + step / 1e6);
  return { ticks, at: (value) => (start + ((value - low) / (high - low)) * (end - start)).toFixed(1) * 1 };
}
