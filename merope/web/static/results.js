import { charts, colorOf } from "./chart.js";
import { address, ask, badge, card, counted, el, jobLink, note, rounded, table } from "./parts.js";

const [MOST_ROWS, MOST_CURVES] = [300, 10];

export async function results({ match, sort, reverse }) {
  const { columns, rows } = await ask("results", { match });
  if (!rows.length) return [note("There are no experiments here yet: no trainings, and no numbers among the outputs.")];
  for (const row of rows) row.cells = new Map(Object.entries({ ...row.parameters, ...row.scores, name: row.name, state: row.state, epoch: row.epoch }));
  if (sort) rows.sort((a, b) => compare(a.cells.get(sort), b.cells.get(sort), reverse ? -1 : 1));
  const withCurves = rows.filter((row) => Object.keys(row.curves).length);
  const plotted = withCurves.slice(0, MOST_CURVES);
  // By id, so that sorting does not swap the colors.
  plotted.toSorted((a, b) => a.id.localeCompare(b.id)).forEach((row, index) => (row.color = colorOf(index)));
  const heading = (column) =>
    el("a", { href: address("results", { match, sort: column, reverse: column === sort && !reverse && "1" }) }, column, column === sort && (reverse ? " ↓" : " ↑"));
  return [
    card(
      counted(rows.length, "experiment"),
      table(columns.map(heading), rows.slice(0, MOST_ROWS).map((row) => columns.map((column) => cell(row, column)))),
      note(rows.length > MOST_ROWS && `These are the first ${MOST_ROWS}. `, "Only the parameters that differ are shown. Scores are those of the last epoch."),
    ),
    plotted.length && card(withCurves.length > MOST_CURVES ? `Curves of the first ${MOST_CURVES}` : "Curves", charts(plotted)),
  ];
}

function cell(row, column) {
  const value = row.cells.get(column);
  if (column === "name") return [row.color && el(`span.swatch.${row.color}`), jobLink(row.id, row.name)];
  if (column === "state") return badge(value);
  return Object.hasOwn(row.scores, column) ? el("span.score", null, rounded(value)) : el("span.value", { title: value ?? "" }, value);
}

// What has no value comes last in either direction.
function compare(a, b, direction) {
  const isVoid = (value) => value == null || value === "nan";
  if (isVoid(a) || isVoid(b)) return isVoid(a) - isVoid(b);
  return direction * (typeof a === "number" && typeof b === "number" ? a - b : String(a).localeCompare(String(b)));
}
