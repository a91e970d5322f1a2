"use strict";
// Everything from the data reaches the page through textContent, so none of it can be markup.
// The address holds the listing's whole state, as in #verdicts?evaluator=a&open=7.
const byId = (id) => document.getElementById(id);
const PAGE = 50;
const FILTERS = ["setting", "evaluator", "author", "outcome", "reason", "role", "counted"];
const LISTED = ["setting", "evaluator", "sample", "sources", "choice", "score", "outcome", "reply"];
const TITLES = { evaluator: "judge", sources: "authors shown", counted: "counts in the figures" };
const SEARCHED = ["sample", "reply", "reason"];
const SAME_CASE = ["setting", "evaluator", "own", "sample", "repeat", "role"];
const LONG = ["reply", "trace", "prompt"];
const CONTROLS = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;
const SEVERAL = "\0several";

function spell(character) {
  const code = character.charCodeAt(0).toString(16).padStart(2, "0");
  return (code.length > 2 ? "\\u" : "\\x") + code;
}

function add(parent, tag, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text.replace(CONTROLS, spell);
  return element;
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-figure]");
  if (!button) return;
  const { name, figure, leads } = button.dataset;
  byId("cell-name").textContent = `${button.closest("figure").firstElementChild.textContent}: ${name}`;
  byId("cell-figure").textContent = figure;
  byId("cell-link").hidden = !leads;
  byId("cell-link").href = `#verdicts?${leads}`;
  byId("cell").showModal();
});
byId("cell").addEventListener("click", ({ target }) => target === byId("cell") && byId("cell").close());
if (byId("data")) listVerdicts(JSON.parse(byId("data").textContent));

function listVerdicts({ columns, rows, values }) {
  const place = Object.fromEntries(columns.map((name, index) => [name, index]));
  const cell = (row, name) => values[row[place[name]]];
  const cells = (row, name) => (name === "author" ? cell(row, "sources").split("|") : [cell(row, name)]);
  const title = (name) => TITLES[name] ?? name.replace("_", " ");
  const listed = LISTED.filter((name) => rows.some((row) => cell(row, name)));
  const menus = new Map();
  const state = () => new URLSearchParams(location.hash.match(/^#verdicts\?(.*)/s)?.[1]);
  let drawn = null;

  function change(changes, how = "pushState") {
    const query = state();
    for (const [name, value] of Object.entries(changes)) {
      if (value === "") query.delete(name);
      else query.set(name, value);
    }
    history[how](null, "", `#verdicts?${query}`);
    draw();
  }

  function passage(index) {
    const value = values[index];
    return Array.isArray(value) ? value.map(passage).join("\n\n") : String(value);
  }

  function describe(row) {
    const side = add(byId("detail"), "div");
    const facts = add(side, "dl");
    for (const name of columns.filter((name) => !LONG.includes(name) && cell(row, name))) {
      add(facts, "dt", title(name));
      add(facts, "dd", cell(row, name));
    }
    const show = (heading, text) => {
      add(side, "h3", heading);
      add(side, "pre", text);
    };
    if (cell(row, "reply")) show("Reply", cell(row, "reply"));
    if (cell(row, "trace")) show("Reasoning", cell(row, "trace"));
    const prompt = cell(row, "prompt");
    if (!prompt) return add(side, "p", "No prompt came with this verdict.");
    prompt.texts.forEach((text, n) => show(`Text ${n + 1}: ${cells(row, "author")[n] ?? ""}`, passage(text)));
    for (const [role, parts] of prompt.messages) show(`Prompt: ${role}`, parts.map(passage).join(""));
  }

  // A verdict stands beside that on the same texts in the other order.
  function open(row) {
    const authors = (each) => cells(each, "author").sort().join("|");
    const twin = rows.find(
      (other) =>
        other !== row &&
        SAME_CASE.every((name) => other[place[name]] === row[place[name]]) &&
        authors(other) === authors(row),
    );
    byId("detail").replaceChildren();
    for (const each of twin ? [row, twin] : [row]) describe(each);
    if (!byId("verdict").open) byId("verdict").showModal();
    byId("verdict").scrollTop = 0;
  }

  function matching(query) {
    const words = (query.get("search") ?? "").trim().toLowerCase();
    const chosen = FILTERS.filter((name) => query.has(name)).map((name) => [name, query.getAll(name)]);
    return rows.filter(
      (row) =>
        chosen.every(([name, wanted]) => cells(row, name).some((text) => wanted.includes(text))) &&
        (!words || SEARCHED.some((name) => cell(row, name).toLowerCase().includes(words))),
    );
  }

  function drawRows(query) {
    const found = matching(query);
    const start = Math.max(0, Math.min(Number(query.get("from")) || 0, found.length - 1));
    const end = Math.min(start + PAGE, found.length);
    byId("rows").replaceChildren();
    for (const row of found.slice(start, end)) {
      const line = add(byId("rows"), "tr");
      line.tabIndex = 0;
      for (const name of listed) add(line, "td", cell(row, name).slice(0, 200));
      line.onclick = () => change({ open: rows.indexOf(row) });
      line.onkeydown = (event) => {
        if (event.key !== "Enter") return;
        event.preventDefault();
        line.onclick();
      };
    }
    const total = found.length.toLocaleString("en");
    byId("count").textContent = end ? `${start + 1} to ${end} of ${total}` : "No verdict matches.";
    for (const [id, from, off] of [["previous", start - PAGE, !start], ["next", end, end === found.length]]) {
      byId(id).disabled = off;
      byId(id).onclick = () => change({ from: from > 0 ? from : "" });
    }
    for (const [name, menu] of menus) {
      const wanted = query.getAll(name);
      menu.lastChild.hidden = wanted.length < 2;
      menu.lastChild.textContent = wanted.length > 3 ? `${wanted.length} of them` : wanted.join(" or ");
      menu.value = wanted.length > 1 ? SEVERAL : (wanted[0] ?? "");
    }
    byId("search").value = query.get("search") ?? "";
  }

  function draw() {
    const query = state();
    const opened = rows[query.get("open")];
    query.delete("open");
    if (drawn !== String(query)) drawRows(query);
    drawn = String(query);
    if (Array.isArray(opened)) open(opened);
    else byId("verdict").close();
  }

  function arrive() {
    byId("cell").close();
    draw();
    if (!location.hash.startsWith("#verdicts?") || byId("verdict").open) return;
    byId("verdicts").scrollIntoView();
    byId("rows").firstChild?.focus({ preventScroll: true });
  }

  for (const name of FILTERS) {
    const found = [...new Set(rows.flatMap((row) => cells(row, name)))];
    if (found.length < 2 && name !== "outcome" && !(name === "reason" && found[0])) continue;
    const menu = add(add(byId("filters"), "label", title(name)), "select");
    menu.id = `filter-${name}`;
    add(menu, "option", "any").value = "";
    for (const text of found.filter(Boolean).sort()) add(menu, "option", text).value = text;
    add(menu, "option").value = SEVERAL;
    menu.onchange = () => menu.value !== SEVERAL && change({ [name]: menu.value, from: "" });
    menus.set(name, menu);
  }
  for (const name of listed) add(byId("head"), "th", title(name));
  byId("search").oninput = () => {
    change({ search: byId("search").value, from: "" }, state().has("search") ? "replaceState" : "pushState");
  };
  byId("close").onclick = () => byId("verdict").close();
  byId("verdict").onclose = () => {
    if (!byId("verdict").open && state().has("open")) change({ open: "" }, "replaceState");
  };
  byId("cell-link").onclick = () => setTimeout(arrive);
  addEventListener("hashchange", arrive);
  arrive();
}
