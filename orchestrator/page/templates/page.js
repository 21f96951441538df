// Keys, and keeping a page up to date. Links and forms work without this.
"use strict";

let current = null; // the id of the place that the keys last went to

function step(by) {
  const stops = [...document.querySelectorAll("[data-stop]")];
  if (!stops.length) return;
  const focused = stops.indexOf(document.activeElement);
  const at = focused >= 0 ? focused : stops.findIndex((stop) => stop.id === current);
  const place = at < 0 ? (by > 0 ? 0 : stops.length - 1) : (at + by + stops.length) % stops.length;
  const stop = stops[place];
  const file = stop.closest("details");
  if (file) file.open = true;
  current = stop.id;
  stop.focus({ preventScroll: true });
  stop.scrollIntoView({ block: stop.matches("a") ? "nearest" : "start" });
  const position = document.getElementById("position");
  if (position) position.value = `${place + 1} of ${stops.length} to read`;
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, textarea")) return;
  const by = { n: 1, j: 1, p: -1, k: -1 }[event.key];
  const search = event.key === "/" && document.getElementById("search");
  if (by) step(by);
  if (search) search.select();
  if (by || search) event.preventDefault();
});

addEventListener("click", (event) => {
  const button = event.target.closest("[data-step]");
  if (button) step(Number(button.dataset.step));
});

// By id, each live part as the server last sent it. One that is unchanged is left alone, with
// whatever was typed or selected in it.
const sent = new Map();
const toggled = new Map(); // by id, whether the user opened or closed a <details>

addEventListener("click", (event) => {
  const details = event.target.closest("summary")?.parentElement;
  if (details?.id) toggled.set(details.id, !details.open);
});

function update(page) {
  const focused = document.activeElement;
  for (const part of page.querySelectorAll("[data-live]")) {
    const html = part.innerHTML;
    if (sent.get(part.id) === html) continue;
    sent.set(part.id, html);
    for (const details of part.querySelectorAll("details")) {
      details.open = toggled.get(details.id) ?? details.open;
    }
    document.getElementById(part.id)?.replaceChildren(...part.childNodes);
  }
  if (!focused.isConnected) document.getElementById(focused.id)?.focus({ preventScroll: true });
  document.title = page.title;
  document.body.dataset.version = page.body.dataset.version ?? "";
}

async function refresh() {
  let isUp = false;
  try {
    const headers = { "X-Shown-Version": document.body.dataset.version || "none" };
    const response = await fetch(location.href, { headers });
    if (response.status === 200) {
      update(new DOMParser().parseFromString(await response.text(), "text/html"));
    }
    isUp = response.ok;
  } catch {
    // The notice below says so.
  }
  document.getElementById("offline").hidden = isUp;
  // A hidden tab goes on slowly, so that its title still tells of a question.
  setTimeout(refresh, document.hidden ? 5000 : Number(document.body.dataset.refresh));
}

if (document.body.dataset.refresh) {
  for (const part of document.querySelectorAll("[data-live]")) sent.set(part.id, part.innerHTML);
  setTimeout(refresh, 300);
}
