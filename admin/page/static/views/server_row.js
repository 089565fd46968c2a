// What one server's row says, and its controls.

import { h } from "../lib/dom.js";
import { countOf, duration, fromNow, fullName, sentence } from "../lib/format.js";
import { canWrite } from "../lib/sign_in.js";
import { badge, button, chips, detail, muted, state } from "../lib/widgets.js";
import { statusOf } from "./request_row.js";

export const COLUMNS = {
  main: "Server",
  keys: "Credentials",
  result: "Last result",
  enabled: "Enabled",
  actions: "Actions",
};
const AUTH_BADGES = {
  bearer: ["Bearer token", "accent"],
  signed_in: ["OAuth", "accent"],
  signed_out: ["OAuth: signed out", "warn"],
  login_needed: ["OAuth: sign-in needed", "bad"],
};

export function serverCells(server, known, actions) {
  const key = fullName(server.project, server.name);
  const isLocal = server.transport === "stdio";
  const control = (text, label, action, options) =>
    button(text, { label, action: () => action(server), ...options });
  const test = known.tests.get(key);
  const wantsLogin = server.authType === "oauth" || test?.failedStep === "sign-in";
  const login =
    server.signIn === "signed_in"
      ? control("Sign out", `Sign out of ${key}`, actions.logout)
      : control("Sign in", `Sign in to ${key}`, actions.login, { kind: "primary" });
  const useSse = control("Use SSE", `Use SSE for ${key}`, actions.useSse);
  return {
    main: [
      h("div.wrap", {}, h("strong", {}, server.name), marks(server, known.changes.get(key))),
      detail(isLocal ? "Local command, set with the CLI" : server.urlHost),
    ],
    keys: credentials(server, wantsLogin && canWrite() && login),
    result: [
      lastResult(server, known.calls.get(key), test),
      test?.failedStep === "older SSE" && useSse,
    ],
    enabled: button("", {
      kind: "switch",
      role: "switch",
      label: `Enable ${key}`,
      "aria-checked": String(server.enabled),
      disabled: !canWrite(),
      action: () => actions.enable(server, !server.enabled),
    }),
    actions: [
      !isLocal && canWrite() && control("Test", `Test ${key}`, actions.test),
      !isLocal && control("Tools", `Tools of ${key}`, actions.tools),
      canWrite() && [
        !isLocal && control("", `Edit ${key}`, actions.edit, { symbol: "edit", kind: "quiet" }),
        control("", `Delete ${key}`, actions.remove, { symbol: "trash", kind: "quiet" }),
      ],
    ],
  };
}

function marks(server, changedTools) {
  const hiding = "This project's clients reach this server, not the personal one of the same name.";
  return [
    server.hidesPersonal && badge("Hides personal", "accent", hiding),
    changedTools && badge(`${countOf(changedTools.length, "tool")} changed`, "warn"),
    server.transport === "sse" && badge("SSE"),
    (server.tools.allow || server.tools.deny.length > 0) && badge("Tool rules"),
    server.pinned && badge("Pinned"),
    server.callsPerMinute && badge(`${server.callsPerMinute}/min`),
  ];
}

function credentials(server, login) {
  const withSource = (name) =>
    Object.hasOwn(server.references, name) ? `${name} ← ${server.references[name]}` : name;
  const names = [...server.headerNames.map(withSource), ...server.envNames];
  const auth = AUTH_BADGES[server.authType === "oauth" ? server.signIn : server.authType];
  if (!auth && !login && !names.length) return muted("None");
  return h("div.wrap", {}, auth && badge(...auth), chips(names), login);
}

function lastResult(server, call, test) {
  if (server.problem) return [state("bad", "Skipped"), detail(sentence(server.problem))];
  if (call?.time < server.createdAt) call = null; // that of an earlier server of this name
  if (test && !(call?.time > test.time)) {
    const title = test.ok ? "Test passed" : `Test failed: ${test.failedStep}`;
    return [state(test.ok ? "good" : "bad", title), detail(sentence(test.message))];
  }
  if (!call)
    return muted(server.transport === "stdio" ? "Not through the gateway" : "No calls yet");
  const when = detail(fromNow(call.time), ` · ${duration(call.durationMs)}`);
  return [statusOf(call), when, call.failed && call.message && detail(sentence(call.message))];
}
