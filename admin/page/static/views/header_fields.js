// The list of headers in a server's form. A stored header that is left blank keeps its value.

import { h } from "../lib/dom.js";
import { field, input, KEEP, secretInput } from "../lib/forms.js";
import { button } from "../lib/widgets.js";

const SOURCES = { env: "a variable", file: "a file", command: "a command" };

export function headerFields(server) {
  const list = h("div.header-rows");
  const adder = button("Add header", { symbol: "plus", action: () => addRow().name.focus() });
  const seen = new Set();
  let rows = [];

  function addRow(stored, source) {
    const name = input(null, {
      value: stored,
      readonly: Boolean(stored),
      placeholder: "x-api-key",
    });
    const value = source
      ? input(null, { readonly: true, placeholder: `From ${SOURCES[source]}, set with the CLI` })
      : secretInput(null, { placeholder: stored && KEEP });
    const remover = button("", { symbol: "close", kind: "quiet", action: () => removeRow(row) });
    const element = h("div.header-row", {}, field("Name", name), field("Value", value), remover);
    const row = { stored, name, value, remover, element };
    rows.push(row);
    list.append(element);
    nameControls();
    return row;
  }

  function removeRow(row) {
    if (row.element.contains(document.activeElement)) adder.focus();
    row.element.remove();
    rows = rows.filter((other) => other !== row);
    nameControls();
  }

  function nameControls() {
    rows.forEach((row, index) => {
      const title = row.stored ?? index + 1;
      row.name.ariaLabel = `Name of header ${index + 1}`;
      row.value.ariaLabel = `Value of header ${title}`;
      row.remover.ariaLabel = row.remover.title = `Remove header ${title}`;
    });
  }

  /** Follow another's edit, so that the next save does not undo it. What was typed stays. */
  function catchUp({ headerNames, references }) {
    for (const row of rows) {
      if (row.stored && !row.value.value && !headerNames.includes(row.stored)) removeRow(row);
    }
    const sources = new Map(Object.entries(references));
    for (const name of headerNames) if (!seen.has(name)) addRow(name, sources.get(name));
    for (const name of headerNames) seen.add(name);
  }

  /** Also names the controls as the API will name them in an error. Blank rows are left out. */
  function value() {
    for (const row of rows) row.name.name = row.value.name = "";
    const filled = rows.filter((row) => row.name.value.trim() || row.value.value);
    return filled.map((row, index) => {
      row.name.name = `headers[${index}].name`;
      row.value.name = `headers[${index}].value`;
      const keeps = row.stored && !row.value.value;
      return { name: row.name.value.trim(), value: keeps ? undefined : row.value.value };
    });
  }

  catchUp(server);
  if (!server.name) addRow();
  const hint = h("p.hint", {}, "Added to every call. A value is never shown again.");
  const element = h("fieldset", {}, h("legend", {}, "Headers"), hint, list, adder);
  return { element, value, catchUp };
}
