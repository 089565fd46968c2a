// The limits that a server and a client both have: tool patterns and calls a minute.

import { field, fieldError, input, linesInput, linesOf, pair } from "../lib/forms.js";

export const NO_LIMITS = { tools: { allow: null, deny: [] }, callsPerMinute: null };

export function limitFields(limits, readonly = false) {
  const allow = linesInput("tools.allow", [], "");
  const deny = linesInput("tools.deny", [], "None");
  const rate = input("callsPerMinute", { inputmode: "numeric", placeholder: "No limit" });
  for (const control of [allow, deny, rate]) control.readOnly = readonly;
  let allowsNone;

  function showTools(tools) {
    // An empty list allows nothing. Were it read back as no list, a save would allow everything.
    allowsNone = tools.allow?.length === 0;
    allow.placeholder = allowsNone ? "No tool. Write * for all." : "Every tool";
    allow.value = (tools.allow ?? []).join("\n");
    deny.value = tools.deny.join("\n");
  }

  function tools() {
    const allowed = linesOf(allow);
    return { allow: allowed.length || allowsNone ? allowed : null, deny: linesOf(deny) };
  }

  function callsPerMinute() {
    const text = rate.value.trim();
    if (!/^\d*$/.test(text)) throw fieldError(rate.name, "Give a whole number, or leave it blank.");
    return text ? Number(text) : null;
  }

  showTools(limits.tools);
  rate.value = limits.callsPerMinute ?? "";
  return {
    patterns: pair(
      field("Allow only", allow, "A pattern a line; `*` matches any text."),
      field("Deny", deny, "Deny wins over allow."),
    ),
    rate: field("Calls a minute", rate, "Stops a looping agent from using up a quota."),
    value: () => ({ tools: tools(), callsPerMinute: callsPerMinute() }),
    tools,
    showTools,
  };
}
