// The board: every live session and the recent ones, and word of those that need the user.

import { call, on } from "./connection.js";
import { lineCounts } from "./diff.js";
import { button, h, keyed, replace } from "./dom.js";
import { startSession } from "./session.js";
import { dollars, duration, lastName, t, translate, untilDurationChanges } from "./text.js";

/** @import { BoardRow } from "./protocol" */

const RECENT_SESSIONS = 50;

/** @type {Map<string, BoardRow>} */
const rows = new Map();
/** How far the engine's clock is ahead of this device's. */
let clockOffset = 0;
let clockTimer = 0;
const list = h("div");
const badge = h("span", "badge");

/** @param {BoardRow} row */
function notify({ sessionId, title, step }) {
  const isInView = document.hasFocus() && location.hash.includes(sessionId);
  if (isInView || globalThis.Notification?.permission !== "granted") return;
  try {
    const notification = new Notification(t("{title} needs you", { title }), { body: step ?? "", tag: sessionId });
    notification.addEventListener("click", () => {
      location.hash = `#/session/${sessionId}/`;
      window.focus();
    });
  } catch {
    // Android shows only the notifications of a service worker.
    navigator.vibrate?.(200);
  }
}

on("_mcode/board/changed", (change) => {
  clockOffset = change.now - Date.now();
  for (const id of change.removed) rows.delete(id);
  for (const row of change.rows) {
    const before = rows.get(row.sessionId);
    if (row.state === "needs_you" && before?.state !== "needs_you") notify(row);
    rows.set(row.sessionId, row);
  }
  const waiting = [...rows.values()].filter((row) => row.state === "needs_you").length;
  badge.textContent = waiting > 0 ? String(waiting) : "";
  document.title = waiting > 0 ? `(${waiting}) mcode` : "mcode";
  if (list.isConnected) drawRows();
});

/** Call this for each new connection. */
export async function watchBoard() {
  rows.clear();
  await call("_mcode/board/watch", { recent: RECENT_SESSIONS });
}

/** Sets the clock of each row, and again whenever one has to change, for as long as the board is in view. */
function setClocks() {
  clearTimeout(clockTimer);
  const waits = [...list.querySelectorAll("time")].map((clock) => {
    const age = Date.now() + clockOffset - Number(clock.getAttribute("data-since"));
    clock.textContent = duration(age);
    return untilDurationChanges(age);
  });
  if (waits.length === 0 || document.hidden) return;
  clockTimer = window.setTimeout(() => list.isConnected && setClocks(), Math.min(...waits));
}

document.addEventListener("visibilitychange", setClocks);

/** @param {BoardRow} row */
function drawRow(row) {
  const clock = h("time");
  clock.setAttribute("data-since", String(row.since));
  const servers = row.servers.map(({ localPort }) => `localhost:${localPort}`);
  const place = [lastName(row.project), row.branch, ...servers, row.cost && dollars(row.cost)]
    .filter(Boolean)
    .join(" · ");
  const hasChanges = row.lines && row.lines.added + row.lines.removed > 0;
  const link = h(
    "a",
    { className: "row session", href: `#/session/${row.sessionId}/` },
    h("span", `dot ${row.state}`),
    h("span", "title", row.title),
    clock,
    h("span", "step", translate(row.step ?? "")),
    h("small", "place", place),
    hasChanges && row.lines && lineCounts(row.lines.added, row.lines.removed),
  );
  return keyed(row.sessionId, link);
}

function drawRows() {
  const groupOf = (/** @type {BoardRow} */ { state }) =>
    state === "needs_you" || state === "working" ? state : "done";
  const latestFirst = [...rows.values()].toSorted((first, second) => second.since - first.since);
  const groups = Object.entries({ needs_you: t("Waiting for you"), working: t("At work"), done: t("Not running") });
  const sections = groups.map(([group, title]) => {
    const members = latestFirst.filter((row) => groupOf(row) === group);
    return members.length > 0 && [h("h2", "group", title), h("div", "rows", members.map(drawRow))];
  });
  replace(list, rows.size > 0 ? sections : h("p", "empty", t("No session yet. Start one above.")));
  setClocks();
}

/** @param {string} cwd */
function newSessionForm(cwd) {
  const folder = h("input", { value: cwd, ariaLabel: t("The session's folder"), required: true, spellcheck: false });
  const known = [...new Set([cwd, ...[...rows.values()].map((row) => row.project)])];
  const folders = h(
    "datalist",
    { id: "folders" },
    known.map((value) => h("option", { value })),
  );
  folder.setAttribute("list", folders.id);
  const worktree = h("input", { type: "checkbox" });
  const start = h("button", "primary", t("Start a session"));
  const form = h("form", "toolbar", folder, folders, h("label", "choice", worktree, t("In its own worktree")), start);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    start.disabled = true;
    const session = await startSession(folder.value.trim(), worktree.checked).finally(() => (start.disabled = false));
    location.hash = `#/session/${session.id}/`;
  });
  return form;
}

/** The way back to the board, which also counts the sessions that need the user. */
export function boardLink() {
  return h(
    "a",
    { className: "back", href: "#/", ariaLabel: t("Back to the board"), title: t("Back to the board") },
    "←",
    badge,
  );
}

/** @param {string} cwd The folder to offer for a new session. */
export function boardScreen(cwd) {
  const allow = button(t("Notify me"), () => Notification.requestPermission().then(() => allow.remove()), "quiet");
  const header = h(
    "header",
    "",
    h("img", { src: "icon.svg", alt: "", width: 26, height: 26 }),
    h("div", "heading", h("h1", "", "mcode")),
    globalThis.Notification?.permission === "default" && allow,
    h("a", { href: "#/usage" }, t("Usage and cost")),
  );
  drawRows();
  return h("div", "screen", header, h("main", "scroll", h("div", "column", newSessionForm(cwd), list)));
}
