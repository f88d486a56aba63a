import { address, ask, card, counted, el, note } from "./parts.js";

const [WIDTH, HEIGHT, ACROSS, DOWN, LETTERS] = [132, 62, 160, 74, 17];

export async function graph({ match }) {
  const { boxes, is_grouped: isGrouped } = await ask("graph", { match });
  if (!boxes.length) return [note("No job matches.")];
  const places = arrange(boxes);
  const [width, height] = ["x", "y"].map((axis) => Math.max(...[...places.values()].map((place) => place[axis])));
  const edges = boxes.flatMap((box) => box.needs.map((need) => edge(places.get(need), places.get(box.key))));
  const drawn = boxes.map((box) => drawBox(box, places.get(box.key), isGrouped));
  const whole = width + WIDTH + 4;
  const scale = Math.min(1, Math.max(0.75, (document.querySelector("main").clientWidth - 90) / whole));
  const size = { width: whole * scale, viewBox: `0 0 ${whole} ${height + HEIGHT + 4}` };
  const hint = isGrouped ? "Each box is a class of jobs. Filter to see single jobs, with all that they need." : "Each job needs those that lead to it from the left.";
  return [card("Graph", note(hint), el("div.scroll", null, el("svg.graph", size, edges, drawn)))];
}

// Each box goes to the mean height of those that it needs, or else as near below as there is room.
function arrange(boxes) {
  const places = new Map();
  const columns = Map.groupBy(boxes, (box) => box.column);
  for (const column of [...columns.keys()].sort((a, b) => a - b)) {
    const wishes = columns.get(column).map((box) => {
      const heights = box.needs.filter((need) => places.has(need)).map((need) => places.get(need).y);
      return { box, y: heights.reduce((sum, y) => sum + y, 0) / (heights.length || 1) };
    });
    let free = 2;
    for (const { box, y } of wishes.sort((a, b) => a.y - b.y || a.box.title.localeCompare(b.box.title))) {
      const top = Math.max(free, Math.floor(y / DOWN) * DOWN + 2);
      places.set(box.key, { x: column * ACROSS + 2, y: top });
      free = top + DOWN;
    }
  }
  return places;
}

function edge(from, to) {
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x, to.y + HEIGHT / 2];
  const bend = Math.max(14, (x2 - x1) / 2);
  return el("path.edge", { d: `M${x1} ${y1}C${x1 + bend} ${y1} ${x2 - bend} ${y2} ${x2} ${y2}` });
}

function drawBox(box, { x, y }, isGrouped) {
  const counts = Object.entries(box.counts);
  const [urgent, urgentCount] = counts[0];
  const total = counts.reduce((sum, [, count]) => sum + count, 0);
  const detail = !isGrouped ? urgent : urgentCount === total ? `${counted(total, "job")} ${urgent}` : `${urgentCount}/${total} ${urgent}`;
  return el(
    `svg:a.box.${urgent}`,
    { href: isGrouped ? address("overview", { match: `${box.key}.` }) : address("job", { id: box.key }), transform: `translate(${x} ${y})` },
    el("title", null, [box.title, box.key, ...counts.map(([state, count]) => `${count} ${state}`)].join("\n")),
    el("rect", { width: WIDTH, height: HEIGHT, rx: 8 }),
    twoLines(box.title).map((line, index) => el("text.name", { x: 9, y: 19 + 15 * index }, line)),
    el("text.detail", { x: 9, y: 52 }, detail),
  );
}

// Filled from the end, which tells the jobs of a sweep apart.
function twoLines(title) {
  const lines = [""];
  for (const word of title.split(/(?<=[/_ ])|(?<=[a-z])(?=[A-Z])/).toReversed()) {
    if (lines[0] && word.length + lines[0].length > LETTERS) lines.unshift("");
    lines[0] = word + lines[0];
  }
  return lines.slice(-2).map((line) => (line.length > LETTERS ? `…${line.slice(1 - LETTERS)}` : line));
}
