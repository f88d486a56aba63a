// Chooses the page by the address, and keeps it up to date.
import { graph } from "./graph.js";
import { job } from "./job.js";
import { overview } from "./overview.js";
import { address, here, morph } from "./parts.js";
import { results } from "./results.js";

const PAGES = new Map(Object.entries({ overview, graph, results, job }));
const REFRESH_MS = 2000;

const [main, filter, trouble] = ["main", "#match", "#trouble"].map((name) => document.querySelector(name));
let timer;
let latest = 0;
let shown;

async function draw() {
  clearTimeout(timer);
  const turn = ++latest;
  const { page, query } = here();
  try {
    const content = await (PAGES.get(page) ?? overview)(query);
    if (turn !== latest) return;
    if (shown !== `${page} ${query.id}`) {
      main.replaceChildren();
      scrollTo(0, 0);
    }
    shown = `${page} ${query.id}`;
    const isAtEnd = (log) => !log || log.scrollHeight - log.scrollTop - log.clientHeight < 20;
    const follows = isAtEnd(main.querySelector(".log"));
    morph(main, content.filter(Boolean));
    if (follows) main.querySelector(".log")?.scrollTo(0, 1e9);
    trouble.hidden = true;
  } catch (error) {
    if (turn !== latest) return;
    trouble.textContent = error.message;
    trouble.hidden = false;
  }
  if (!document.hidden) timer = setTimeout(draw, REFRESH_MS);
}

function navigated() {
  const { page, query } = here();
  for (const link of document.querySelectorAll("nav a")) link.classList.toggle("here", link.hash === `#${page}`);
  if (document.activeElement !== filter) filter.value = query.match ?? "";
  draw();
}

filter.addEventListener("input", () => {
  const { page, query } = here();
  location.replace(page === "job" ? address("overview", { match: filter.value }) : address(page, { ...query, match: filter.value }));
});
addEventListener("hashchange", navigated);
document.addEventListener("visibilitychange", draw);
navigated();
