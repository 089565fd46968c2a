// The audit trail.

import { h } from "../lib/dom.js";
import { fullName, moment } from "../lib/format.js";
import { table } from "../lib/tables.js";
import { chips, detail } from "../lib/widgets.js";
import { activityHeading, pagedList } from "./activity.js";

const COLUMNS = { when: "Time", main: "Action", subject: "Subject", actor: "By", more: "Detail" };

export function auditView(signal) {
  const rows = table("Audit trail", COLUMNS, cellsOf);
  const keyOf = (entry) => JSON.stringify(entry);
  const list = pagedList(signal, "/audit", rows, keyOf, "Nothing has been changed yet.");
  return [activityHeading("Audit trail", "Who changed what, and when."), list.element];
}

function cellsOf(entry) {
  const server = entry.server && fullName(entry.project, entry.server);
  return {
    when: moment(entry.time),
    main: h("strong", {}, entry.action),
    subject: [server, entry.client].filter(Boolean).join(", "),
    actor: entry.actor,
    more: [
      entry.headerNames.length > 0 && h("div.wrap", {}, chips(entry.headerNames)),
      entry.detail && detail(entry.detail),
    ],
  };
}
