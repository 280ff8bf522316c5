// Texts in the user's language, and the forms of numbers and times.

/** @import { Values } from "./protocol" */

/** The server translates this many messages in one request, and none that is longer. */
const MAX_BATCH = 50;
const MAX_MESSAGE_LENGTH = 1000;

/** @type {Record<string, string>} */
let catalog = {};
/** @type {Map<string, string>} */
const translations = new Map();
/** @type {Text[]} */
const untranslated = [];

/** @param {string} language A tag such as `zh-CN`. */
export async function useLanguage(language) {
  const tag = language.toLowerCase().startsWith("zh") ? "zh-CN" : "en";
  if (tag === document.documentElement.lang) return;
  catalog = tag === "en" ? {} : await (await fetch(`${tag}.json`)).json();
  document.documentElement.lang = tag;
}

/**
 * A text of the page in the user's language.
 * @template {string} Text
 * @param {Text} text
 * @param {Values<Text>} values
 */
export function t(text, ...values) {
  /** @type {Partial<Record<string, string | number>>} */
  const named = values[0] ?? {};
  return (catalog[text] ?? text).replaceAll(/\{(\w+)\}/g, (whole, name) => String(named[name] ?? whole));
}

async function translateBatch() {
  const nodes = untranslated.splice(0, MAX_BATCH);
  if (nodes.length === 0) return;
  const messages = nodes.map((node) => node.data);
  const request = fetch("translate", { method: "POST", body: JSON.stringify(messages) });
  // Without a connection, the messages stay in English.
  const translated = await request.then((response) => response.json()).catch(() => []);
  for (const [index, node] of nodes.slice(0, translated.length).entries()) {
    translations.set(node.data, translated[index]);
    node.data = translated[index];
  }
}

/** A node with a message of the engine. It turns into the user's language as soon as the server has translated it.
 * @param {string} message */
export function translate(message) {
  if (document.documentElement.lang === "en" || message.length > MAX_MESSAGE_LENGTH) return new Text(message);
  const node = new Text(translations.get(message) ?? message);
  if (!translations.has(message)) {
    untranslated.push(node);
    queueMicrotask(translateBatch);
  }
  return node;
}

/** @param {number} amount */
export function dollars(amount) {
  return `$${amount.toFixed(amount > 0 && amount < 0.01 ? 4 : 2)}`;
}

/** @param {number} number */
export function count(number) {
  return new Intl.NumberFormat(document.documentElement.lang, { notation: "compact" }).format(number);
}

/**
 * The largest unit that fits into a time, and that unit's length in milliseconds.
 * @param {number} milliseconds
 */
function unitOf(milliseconds) {
  const units = [
    { unit: "day", length: 86_400_000 },
    { unit: "hour", length: 3_600_000 },
    { unit: "minute", length: 60_000 },
  ];
  return units.find(({ length }) => milliseconds >= length) ?? { unit: "second", length: 1000 };
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const { unit, length } = unitOf(milliseconds);
  const format = new Intl.NumberFormat(document.documentElement.lang, { style: "unit", unit, unitDisplay: "narrow" });
  return format.format(Math.floor(Math.max(0, milliseconds) / length));
}

/**
 * How many milliseconds later `duration` gives another text for a time that keeps growing.
 * @param {number} milliseconds
 */
export function untilDurationChanges(milliseconds) {
  const { length } = unitOf(milliseconds);
  return length - (milliseconds % length);
}

/** @param {string} path */
export function lastName(path) {
  return path.split(/[/\\]/).findLast(Boolean) ?? path;
}
