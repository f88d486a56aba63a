import { address, ask, badge, card, clock, counted, el, jobLink, note, problemText, progress, table } from "./parts.js";

const MOST_SHOWN = 20;

export async function overview({ match, state }) {
  const [status, listing] = await Promise.all([ask("status"), ask("jobs", { match, state })]);
  const name = status.setup.split("/").pop();
  const isFiltered = match || state;
  document.title = `${name} · Merope`;
  return [
    el("div.heading", null, el("h1", null, name), note(status.configs.join(", "))),
    tally(status.counts, match, state),
    !isFiltered && status.running.length && running(status.running),
    ...(isFiltered ? [] : status.problems.slice(0, MOST_SHOWN).map(trouble)),
    !isFiltered && status.drift.length && drift(status.drift),
    card(
      counted(listing.count, "job"),
      table(null, listing.jobs.map((job) => [badge(job.state), jobLink(job.id, job.name), el("span.note", null, job.kind)])),
      listing.count > listing.jobs.length && note(`These are the first ${listing.jobs.length}. The filter finds the others.`),
    ),
  ];
}

function tally(counts, match, chosen) {
  const entries = Object.entries(counts);
  const total = entries.reduce((sum, [, count]) => sum + count, 0);
  let left = 0;
  const parts = entries.toReversed().map(([state, count]) => {
    const part = el(`rect.${state}`, { x: left, width: count, height: 1 });
    left += count;
    return part;
  });
  const tile = ([state, count]) =>
    el(
      `a.tile.${state}${state === chosen ? ".here" : ""}`,
      { href: address("overview", { match, state: state !== chosen && state }) },
      el("strong", null, count.toLocaleString("en")),
      state,
    );
  return el("section", null, el("div.tiles", null, entries.map(tile)), el("svg.tally", { viewBox: `0 0 ${total} 1`, preserveAspectRatio: "none" }, parts));
}

function running(jobs) {
  const row = (job) => [jobLink(job.id, job.name), progress(job), job.info, clock(job.seconds), clock(job.seconds_left), job.task, job.place];
  return card("Running", table(["Job", "", "Progress", "Time", "Left", "Task", "Where"], jobs.map(row)));
}

function trouble({ state, id, problem, blocked }) {
  const more = blocked.length > 5 ? ` and ${blocked.length - 5} more` : "";
  return card(
    [badge(state), " ", id ? jobLink(id, problem.subject) : problem.subject],
    problemText(problem),
    blocked.length > 0 && note(`It blocks ${blocked.slice(0, 5).join(", ")}${more}.`),
  );
}

function drift(drifts) {
  return card(
    "Code has changed since finished jobs ran it",
    table(null, drifts.map((each) => [el("code", null, each.code), each.jobs.length > 3 ? counted(each.jobs.length, "job") : each.jobs.join(", ")])),
    note("Nothing runs again by itself. See merope retry --fresh, and merope accept."),
  );
}
