// The small parts that every view uses. A tone is "good", "warn", "bad" or none.

import { h } from "./dom.js";
import { sentence } from "./format.js";
import { icon } from "./icons.js";

const TOAST_MS = { good: 4000, bad: 10_000 };

export function toast(text, tone = "good") {
  const mark = icon(tone === "good" ? "check" : "alert");
  const note = h(`div.toast.${tone}`, {}, mark, h("span", {}, sentence(text)));
  // A modal dialog covers the page and makes it inert, so it has a place of its own.
  const inDialog = [...document.querySelectorAll("dialog[open] > .toasts")].at(-1);
  (inDialog ?? document.getElementById("toasts")).replaceChildren(note);
  setTimeout(() => note.remove(), TOAST_MS[tone]);
}

/** Run `action` once at a time. The control stays enabled meanwhile, so it keeps the focus. */
export async function whileBusy(control, action, onError = (error) => toast(error.message, "bad")) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    onError(error);
  } finally {
    control.ariaBusy = null;
  }
}

/** `label` names a button whose text is not enough, such as one in each row of a table. */
export function button(text, { action, kind = "", symbol, label, ...attributes }) {
  const onclick = () => whileBusy(control, action);
  const named = { "aria-label": label, title: !text && label };
  const control = h(
    `button.button.${kind}.${text ? "" : "square"}`,
    { type: "button", onclick, ...named, ...attributes },
    symbol && icon(symbol),
    text,
  );
  return control;
}

export const badge = (text, tone = "", title) => h(`span.badge.${tone}`, { title }, text);

export const chips = (names) => names.map((name) => h("code.chip", {}, name));

export const muted = (...children) => h("span.muted", {}, children);

export const detail = (...children) => h("div.detail", {}, children);

export const state = (tone, ...children) => h(`span.state.${tone}`, {}, children);

export function notice(tone, title, text, control) {
  const words = h(
    "p",
    {},
    h("strong", {}, title),
    " ",
    typeof text === "string" ? sentence(text) : text,
  );
  return h(`div.notice.${tone}`, {}, icon("alert"), words, control);
}

export function emptyState(symbol, ...children) {
  return h("div.card.empty", {}, h("span.emblem", {}, icon(symbol)), children);
}

export function heading(title, lead, ...controls) {
  const words = h("div", {}, h("h1", { tabindex: -1 }, title), h("p", {}, lead));
  return h("div.heading", {}, words, h("div.controls", {}, controls));
}

export function copyable(text, what) {
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    toast(`Copied ${what}.`);
  };
  const control = button("", {
    symbol: "copy",
    kind: "quiet",
    label: `Copy ${what}`,
    action: copy,
  });
  return h("div.copyable", {}, h("pre", { tabindex: 0 }, text), control);
}
