// Connecting a harness: the command that does it, or the config to paste.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { countOf, sentence } from "../lib/format.js";
import { checkbox, field, select } from "../lib/forms.js";
import { live } from "../lib/live.js";
import { identity } from "../lib/sign_in.js";
import { copyable, heading, muted, notice } from "../lib/widgets.js";

const MODES = [
  ["gateway", "Through the gateway"],
  ["direct", "Direct"],
];
const ABOUT_MODES = {
  gateway: "The harness holds only a local token that you can revoke. Every call is logged.",
  direct:
    "The harness gets the keys in its environment and calls the servers itself: no log, no redaction, no tool rules.",
};

export function connectView(signal) {
  const choices = h("div.card.padded.stack");
  const result = h("div.stack");
  let chosen, harnesses;

  async function load(isWanted) {
    if (!chosen) {
      const [known, projects] = await Promise.all([get("/harnesses"), get("/projects")]);
      harnesses = known.items;
      chosen = choiceFields(choices, harnesses, projects.items, () => refresh());
    }
    const { harness, ...query } = chosen();
    const config = await get(`/harness-configs/${harness}`, query);
    if (isWanted())
      fill(
        result,
        steps(
          config,
          harnesses.find(({ name }) => name === harness),
        ),
      );
  }

  const content = h("div.connect", {}, choices, result);
  const { element, refresh } = live(signal, content, load, { poll: () => false });
  return [
    heading("Connect", "Point a coding harness at your servers. No key goes into its config."),
    element,
  ];
}

/** Fills `card`, and returns a function that gives what is chosen. */
function choiceFields(card, harnesses, projects, onchange) {
  const scopes = identity.project
    ? [[identity.project, identity.project]]
    : [["", "Personal"], ...projects.map(({ name }) => [name, `Project ${name}`])];
  const harness = select(
    "harness",
    harnesses.map(({ name, title }) => [name, title]),
    null,
    { onchange },
  );
  const project = select("project", scopes, null, { onchange });
  const mode = select("mode", MODES, null, { onchange });
  const ignorePolicy = checkbox("ignorePolicy", false, { onchange });
  const modeField = field("Mode", mode);
  const policyField = field(
    "Include servers with tool rules",
    ignorePolicy,
    "Their rules will not hold.",
  );
  fill(card, field("Harness", harness), field("Scope", project), modeField, policyField);
  return () => {
    policyField.hidden = mode.value !== "direct";
    fill(modeField.querySelector(".hint"), ABOUT_MODES[mode.value]);
    return {
      harness: harness.value,
      project: project.value,
      mode: mode.value,
      ignorePolicy: !policyField.hidden && ignorePolicy.checked,
    };
  };
}

function steps(config, harness) {
  const does = harness.installable
    ? `It shows what it would change in ${harness.title}'s config, and asks first.`
    : "It prints the list, ready to use.";
  const addFirst = [h("a", { href: "#servers" }, "Add a server"), " first."];
  return [
    !config.servers.length &&
      !config.warnings.length &&
      notice("warn", "There is nothing to connect yet.", addFirst),
    config.warnings.map((warning) => notice("warn", "", warning)),
    step("Run one command", "Recommended", does, copyable(config.command, "the command")),
    step(
      "Or paste the config",
      `${config.format.toUpperCase()} · ${countOf(config.servers.length, "server")}`,
      pastingAdvice(config),
      copyable(config.text, "the config"),
    ),
  ];
}

function pastingAdvice(config) {
  if (config.text.includes("<client token>")) {
    const link = h("a", { href: "#clients" }, "a new client");
    return [sentence("Replace `<client token>` with the token of "), link, "."];
  }
  if (config.variables.length)
    return sentence(
      "Start the harness with `hushgate run -- COMMAND`, which sets the variables that this names.",
    );
  return "It holds no key.";
}

function step(title, aside, text, content) {
  const head = h("div.spread", {}, h("h2", {}, title), muted(aside));
  return h("section.card.padded.step", {}, head, h("p.muted", {}, text), content);
}
