// What the pages are made of. Data only ever becomes text nodes and attribute values, never markup.
const SVG = new Set(["svg", "g", "path", "line", "circle", "rect", "text", "title"]);

export function el(description, attributes, ...children) {
  const [tag, ...classes] = description.split(".");
  const isDrawn = SVG.has(tag) || tag === "svg:a";
  const node = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", tag.replace("svg:", "")) : document.createElement(tag);
  if (classes.length) node.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(attributes ?? {})) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

// Changes only what differs, so that a refresh keeps selections and scroll positions.
export function morph(parent, wanted) {
  const present = [...parent.childNodes];
  wanted.forEach((node, index) => {
    const old = present[index];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (old.nodeType === Node.ELEMENT_NODE && old.cloneNode().isEqualNode(node.cloneNode())) morph(old, [...node.childNodes]);
    else old.replaceWith(node);
  });
  present.slice(wanted.length).forEach((node) => node.remove());
}

const encoded = (query) => new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();

export const address = (page, query = {}) => `#${page}?${encoded(query)}`.replace(/\?$/, "");
export const fileAddress = (id, name) => `file?${encoded({ id, name })}`;

export function here() {
  const [page, query] = location.hash.slice(1).split("?");
  return { page: page || "overview", query: Object.fromEntries(new URLSearchParams(query)) };
}

export async function get(url) {
  const response = await fetch(url).catch(() => {
    throw new Error("Merope does not answer. This page shows what was last known.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const ask = async (report, query = {}) => (await get(`api/${report}?${encoded(query)}`)).json();

export const card = (title, ...content) => el("section.card", null, title && el("h2", null, title), content);
export const badge = (state) => el(`span.badge.${state}`, null, state);
export const note = (...text) => el("p.note", null, text);
export const jobLink = (id, name) => el("a", { href: address("job", { id }) }, name);

export function table(headings, rows) {
  const row = (tag, cells) => el("tr", null, cells.map((cell) => el(tag, null, cell)));
  return el("div.scroll", null, el("table", null, headings && el("thead", null, row("th", headings)), el("tbody", null, rows.map((cells) => row("td", cells)))));
}

export function problemText({ cause, advice }) {
  return [el("pre.cause", null, cause), advice && el("pre.note", null, advice)];
}

export function progress({ fraction }) {
  return fraction === null ? null : el("progress", { value: fraction });
}

export function clock(seconds) {
  if (seconds === null) return "";
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  return hours ? `${hours} h ${minutes} min` : minutes ? `${minutes} min ${rest} s` : `${rest} s`;
}

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export const rounded = (value) => (typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(4)) : value);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
