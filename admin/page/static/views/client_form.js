// Creating a client, changing its limits, and showing its token the one time.

import { api, get } from "../lib/api.js";
import { openDialog } from "../lib/dialogs.js";
import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { changesOf, checkbox, field, input, NAME_RULE, pair } from "../lib/forms.js";
import { copyable, notice, toast } from "../lib/widgets.js";
import { limitFields, NO_LIMITS } from "./limit_fields.js";
import { projectField } from "./server_form.js";

const BLANK = { ...NO_LIMITS, servers: null, expiresAt: null };

/** `client` is null for a new one. */
export async function openClientForm(client, onSaved) {
  const limits = clientLimitFields(client ?? BLANK);
  if (!client) return openNew(limits, (await get("/projects")).items, onSaved);
  openDialog({
    title: `Limits of ${client.name}`,
    content: limits.fields,
    submitText: "Save",
    async submit(close) {
      await api("PATCH", `/clients/${client.name}`, { body: limits.changes() });
      close();
      toast("Saved. It holds from the next call.");
      await onSaved();
    },
  });
}

function openNew(limits, projects, onSaved) {
  const name = input("name", { autofocus: true, placeholder: "ci-runner" });
  const project = projectField(
    projects.map(({ name }) => name),
    "It then also sees this project's servers.",
  );
  const projectOnly = checkbox("projectOnly", false);
  openDialog({
    title: "Create a client",
    content: [
      pair(field("Name", name, NAME_RULE), project.element),
      field("Hide the personal servers", projectOnly),
      limits.fields,
    ],
    submitText: "Create client",
    async submit(close) {
      const place = {
        name: name.value,
        project: project.value(),
        projectOnly: projectOnly.checked,
      };
      const made = await api("POST", "/clients", { body: { ...place, ...limits.changes() } });
      close();
      showToken(made);
      await onSaved();
    },
  });
}

function clientLimitFields(client) {
  const shared = limitFields(client);
  const hasNone = client.servers?.length === 0;
  const servers = input("servers", {
    value: client.servers?.join(", "),
    placeholder: hasNone ? "No server" : "Every server in its scope",
  });
  const expiresAt = input("expiresAt", { value: client.expiresAt, placeholder: "Never" });

  function changes() {
    const names = servers.value.split(/[\s,]+/).filter(Boolean);
    const own = {
      servers: names.length || hasNone ? names : null,
      expiresAt: expiresAt.value.trim() || null,
    };
    return changesOf(client, { ...shared.value(), ...own });
  }

  const fields = [
    field("Servers", servers, "Names, with commas between them."),
    shared.patterns,
    pair(shared.rate, field("Expires", expiresAt, "A duration such as `30d`, or a date.")),
  ];
  return { fields, changes };
}

function showToken({ name, token }) {
  openDialog({
    title: `Token of ${name}`,
    closeText: "Done",
    content: [
      notice("warn", "Copy it now.", "It is shown this once; hushgate keeps only its hash."),
      copyable(token, "the token"),
      h("p.muted", {}, sentence("Send it to the gateway as `Authorization: Bearer …`.")),
    ],
  });
}
