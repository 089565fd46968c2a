// The live request log, its filters and its charts. A poll reads only what is new in the log.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { field, input, select } from "../lib/forms.js";
import { live } from "../lib/live.js";
import { pagedCard, table } from "../lib/tables.js";
import { button } from "../lib/widgets.js";
import { activityHeading } from "./activity.js";
import { charts, RANGES } from "./charts.js";
import { COLUMNS, requestCells } from "./request_row.js";

const PAGE_LINES = 50;
const MAX_LIVE_LINES = 500; // then the list starts anew, so a tab that stays open stays small
const TYPING_MS = 60;
const STATUSES = [
  ["", "Any status"],
  ["failed", "Failed"],
  ["2xx", "2xx"],
  ["4xx", "4xx"],
  ["5xx", "5xx"],
];

export function requestsView(signal) {
  const rows = table("Requests", COLUMNS, requestCells);
  const card = pagedCard(rows, "No request matches. Calls show here as they happen.", loadOlder);
  const filters = filterFields(restart);
  const range = select(
    "range",
    RANGES.map(({ title }, index) => [index, title]),
    0,
    { onchange: restart },
  );
  const figures = charts();
  const pause = button("Pause", { action: togglePause });
  let isPaused = false;
  let read = {}; // how far the log has been read under the present filters

  async function load(isWanted, reveal) {
    const query = filters.value();
    const after = read.liveLines > MAX_LIVE_LINES ? null : read.newest;
    const page = await get("/logs", { ...query, after, limit: PAGE_LINES });
    if (!isWanted()) return;
    showNewest(page);
    reveal();
    await filters.loadNames();
    await figures.load(query, RANGES[range.value], isWanted);
  }

  function showNewest(page) {
    const fresh = page.items.map(rows.row);
    if (page.continues && !page.nextCursor) {
      rows.body.prepend(...fresh);
      Object.assign(read, { newest: page.endCursor, liveLines: read.liveLines + fresh.length });
    } else {
      fill(rows.body, fresh);
      read = { newest: page.endCursor, oldest: page.nextCursor, liveLines: 0 };
    }
    card.settle(read.oldest);
  }

  async function loadOlder() {
    const asked = read;
    if (!isPaused) togglePause(); // new lines would push away what is being read
    const page = await get("/logs", {
      ...filters.value(),
      cursor: read.oldest,
      limit: 4 * PAGE_LINES,
    });
    if (read !== asked) return;
    rows.body.append(...page.items.map(rows.row));
    read.oldest = page.nextCursor;
    card.settle(read.oldest);
  }

  function restart() {
    read = {};
    refresh();
  }

  function togglePause() {
    isPaused = !isPaused;
    fill(pause, isPaused ? "Resume" : "Pause");
  }

  card.element.classList.add("requests");
  const bar = h("div.filters", {}, filters.fields, field("Charts", range), pause);
  const { element, refresh } = live(signal, [bar, figures.element, card.element], load, {
    poll: () => !isPaused,
  });
  return [
    activityHeading("Requests", "Every call through this gateway. Header names, never values."),
    element,
  ];
}

function filterFields(onchange) {
  let timer, loading;
  const oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(onchange, TYPING_MS);
  };
  const server = select("server", [["", "Any server"]], "", { onchange });
  const client = select("client", [["", "Any client"]], "", { onchange });
  const status = select("status", STATUSES, "", { onchange });
  const tool = input("tool", { type: "search", placeholder: "Part of a name", oninput });

  function offer(control, named) {
    const names = [...new Set(named.map(({ name }) => name))].sort();
    control.append(...names.map((name) => h("option", {}, name)));
  }

  async function loadNames() {
    try {
      const [overview, clients] = await Promise.all([get("/overview"), get("/clients")]);
      offer(server, overview.servers);
      offer(client, clients.items);
    } catch (error) {
      loading = null;
      throw error;
    }
  }

  return {
    fields: [
      field("Server", server),
      field("Client", client),
      field("Status", status),
      field("Tool", tool),
    ],
    value: () => ({
      server: server.value,
      client: client.value,
      status: status.value,
      tool: tool.value.trim(),
    }),
    loadNames: () => (loading ??= loadNames()),
  };
}
