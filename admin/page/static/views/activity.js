// What the three activity views share: their heading, and a list that is paged and kept current.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { pagedCard } from "../lib/tables.js";
import { heading } from "../lib/widgets.js";

const TABS = {
  "#activity": "Requests",
  "#activity/sessions": "Sessions",
  "#activity/audit": "Audit trail",
};

export function activityHeading(current, lead) {
  const tab = ([href, title]) =>
    h("a", { href, "aria-current": title === current && "page" }, title);
  return heading(
    "Activity",
    lead,
    h("nav.tabs", { "aria-label": "Activity" }, Object.entries(TABS).map(tab)),
  );
}

/** Each refresh reads again as many pages as are shown, since any row may have changed. */
export function pagedList(signal, path, rows, keyOf, emptyText) {
  let pages = 1;
  const card = pagedCard(rows, emptyText, () => {
    pages += 1;
    return list.refresh();
  });

  async function load(isWanted) {
    const items = [];
    let cursor;
    for (let page = 0; page < pages && cursor !== null; page++) {
      const reply = await get(path, { cursor });
      items.push(...reply.items);
      cursor = reply.nextCursor;
    }
    if (!isWanted()) return;
    rows.show(items, keyOf);
    card.settle(cursor);
  }

  const list = live(signal, card.element, load);
  return list;
}
