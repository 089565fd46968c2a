// Tables. On a narrow screen each row becomes a card, whose cells name their columns.

import { arrange, h, rememberFocus } from "./dom.js";
import { button } from "./widgets.js";

/** `columns` maps a class to a title. `cellsOf(item)` returns each column's content by class. */
export function table(name, columns, cellsOf) {
  const entries = Object.entries(columns);
  const title = ([kind, text]) =>
    h(`th.${kind}`, { scope: "col" }, kind === "actions" ? h("span.unseen", {}, text) : text);
  const body = h("tbody");
  const head = h("thead", {}, h("tr", {}, entries.map(title)));
  let rows = new Map();

  function row(item) {
    const cells = cellsOf(item);
    const cell = ([kind, text]) =>
      h(`td.${kind}`, { "data-title": text }, h("div", {}, cells[kind]));
    return h("tr", {}, entries.map(cell));
  }

  /** Only cells that differ are replaced, so a click, a selection or the focus is not lost. */
  function show(items, keyOf) {
    const refocus = rememberFocus();
    rows = new Map(items.map((item) => [keyOf(item), patched(rows.get(keyOf(item)), row(item))]));
    arrange(body, [...rows.values()]);
    refocus();
  }

  return { element: h("table", { "aria-label": name }, head, body), body, row, show };
}

function patched(old, fresh) {
  if (!old) return fresh;
  [...fresh.children].forEach((cell, index) => {
    if (!cell.isEqualNode(old.children[index])) old.children[index].replaceWith(cell);
  });
  return old;
}

/** A table in a card, with words for when it is empty and a button for its next page. */
export function pagedCard(list, emptyText, loadOlder) {
  const empty = h("p.nothing", {}, emptyText);
  const more = h("div.more", {}, button("Show older", { action: loadOlder }));
  return {
    element: h("div.card", {}, list.element, empty, more),
    settle(hasMore) {
      list.element.hidden = !list.body.hasChildNodes();
      empty.hidden = !list.element.hidden;
      more.hidden = !hasMore;
    },
  };
}
