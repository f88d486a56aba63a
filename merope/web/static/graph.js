import { address, ask, card, counted, el, note } from "./parts.js";

const [WIDTH, HEIGHT, ACROSS, DOWN, LETTERS] = [176, 50, 216, 66, 22];

export async function graph({ match }) {
  const { boxes, is_grouped: isGrouped } = await ask("graph", { match });
  if (!boxes.length) return [note("No job matches.")];
  const places = arrange(boxes);
  const [width, height] = ["x", "y"].map((axis) => Math.max(...[...places.values()].map((place) => place[axis])));
  const edges = boxes.flatMap((box) => box.needs.map((need) => edge(places.get(need), places.get(box.key))));
  const drawn = boxes.map((box) => drawBox(box, places.get(box.key), isGrouped));
  const size = { width: width + WIDTH + 4, height: height + HEIGHT + 4 };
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
  const bend = Math.max(24, (x2 - x1) / 2);
  return el("path.edge", { d: `M${x1} ${y1}C${x1 + bend} ${y1} ${x2 - bend} ${y2} ${x2} ${y2}` });
}

function drawBox(box, { x, y }, isGrouped) {
  const counts = Object.entries(box.counts);
  const [urgent, urgentCount] = counts[0];
  const total = counts.reduce((sum, [, count]) => sum + count, 0);
  const detail = !isGrouped ? urgent : urgentCount === total ? `${counted(total, "job")} ${urgent}` : `${urgentCount} of ${total} ${urgent}`;
  const title = box.title.length > LETTERS ? `…${box.title.slice(1 - LETTERS)}` : box.title;
  return el(
    `svg:a.box.${urgent}`,
    { href: isGrouped ? address("overview", { match: `${box.key}.` }) : address("job", { id: box.key }), transform: `translate(${x} ${y})` },
    el("title", null, [box.title, box.key, ...counts.map(([state, count]) => `${count} ${state}`)].join("\n")),
    el("rect", { width: WIDTH, height: HEIGHT, rx: 8 }),
    el("circle", { cx: 16, cy: 35, r: 4 }),
    el("text.name", { x: 12, y: 21 }, title),
    el("text.detail", { x: 26, y: 39 }, detail),
  );
}
