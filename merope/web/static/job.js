import { charts, colorOf } from "./chart.js";
import { address, ask, badge, card, clock, el, fileAddress, get, jobLink, note, problemText, progress, size, table } from "./parts.js";

const [LONGEST_CONFIG, MOST_CHANGES] = [200_000, 30];

let explained = {}; // the search is costly, and its result lasts

export async function job({ id, log }) {
  const [job, printed] = await Promise.all([ask("job", { id }), ask("log", { id, log })]);
  if (explained.id !== id) explained = { id, why: await ask("why", { id }) };
  const { why } = explained;
  const configs = await Promise.all(job.config_files.slice(0, 3).map((name) => config(id, job.outputs.find((each) => each.name === name))));
  document.title = `${job.name} · Merope`;
  return [
    el("div.heading", null, el("h1", null, job.name, " ", badge(job.state)), note(job.directory)),
    job.activity && card(null, activity(job.activity)),
    job.problem && card(job.problem.subject, problemText(job.problem)),
    Object.keys(job.curves).length && card("Curves", charts([{ name: job.name, curves: job.curves, color: colorOf(0) }])),
    card("Why this id", explanation(why)),
    printed.log && logCard(id, job.logs, printed),
    el(
      "div.halves",
      null,
      card("Parameters", pairs(job.parameters), Object.keys(job.unhashed).length > 0 && [el("h3", null, "Outside the hash"), pairs(job.unhashed)]),
      el(
        "div.stack",
        null,
        job.inputs.length > 0 && card("Inputs", table(null, job.inputs.slice(0, 500).map((each) => [each.job && jobLink(each.job, each.job_name), each.path]))),
        card("Outputs", table(null, job.outputs.map((each) => output(id, each)))),
      ),
    ),
    ...configs,
    job.attempts.length && card("Attempts", table(["Task", "Started", "Where", "Time", "Memory", "Ending", ""], job.attempts.map(attempt))),
    card("Provenance", table(null, job.provenance.map(([key, value]) => [key, code(value)]))),
  ];
}

const code = (text) => el("code", null, text.length > 600 ? `${text.slice(0, 600)} …` : text);
const pairs = (values) => table(null, Object.entries(values).map((pair) => pair.map(code)));

function activity(now) {
  const left = now.seconds_left !== null && `about ${clock(now.seconds_left)} left`;
  return el("p.activity", null, progress(now), [now.info, clock(now.seconds), left, `${now.task} on ${now.place}`].filter(Boolean).join(" · "));
}

function explanation(why) {
  const lost = why.has_lost_its_directory && note("It has been started under this very id, but its directory was removed or set aside.");
  if (!why.earlier_id) return lost || note("No job of its class was started here before it.");
  const change = (each) => [code(each.place), el("del", null, code(each.old)), el("ins", null, code(each.new)), each.is_form_only && el("span.note", null, "in form only")];
  return [
    lost,
    note(`Against the nearest earlier job, ${why.earlier_name === why.earlier_id ? "" : `${why.earlier_name}, `}${why.earlier_id}:`),
    why.causes.map(({ chain, changes }) => [
      chain.length > 1 && el("h3", null, `Through ${(chain.length > 6 ? [chain[1], "…", chain.at(-1)] : chain.slice(1)).join(" ← ")}`),
      changes.length ? table(null, changes.slice(0, MOST_CHANGES).map(change)) : note("No argument differs that can be seen."),
      changes.length > MOST_CHANGES && note(`And ${changes.length - MOST_CHANGES} more.`),
    ]),
  ];
}

function logCard(id, logs, { log, text, is_cut: isCut }) {
  const tab = (name) => el(name === log ? "a.here" : "a", { href: address("job", { id, log: name }) }, name);
  return card("Log", el("div.tabs", null, Object.keys(logs).slice(0, 100).map(tab)), el("pre.log", null, isCut && "… (merope logs prints all of it)\n", text));
}

function output(id, { name, size: bytes, value }) {
  if (bytes === null) return [el("span.note", null, name), el("span.note", null, "not there")];
  return [el("a", { href: fileAddress(id, name), target: "_blank" }, name), value === null ? size(bytes) : code(value)];
}

async function config(id, { name, size: bytes }) {
  const text = bytes < LONGEST_CONFIG && (await get(fileAddress(id, name)).then((response) => response.text(), () => null));
  return text && card(name, el("pre.file", null, text));
}

function attempt(run) {
  const causes = [...run.restarts.map((cause) => `restarted: ${cause}`), run.cause].filter(Boolean);
  return [
    run.task,
    run.started && new Date(run.started * 1000).toLocaleString("sv").slice(0, 16),
    [run.allocation, run.host].filter(Boolean).join(" on "),
    clock(run.seconds),
    run.peak_memory_gb ? size(run.peak_memory_gb * 2 ** 30) : "",
    badge(run.ending),
    causes.map((cause) => el("div", null, code(cause))),
  ];
}
