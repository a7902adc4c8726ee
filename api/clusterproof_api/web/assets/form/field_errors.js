// Attributes a 422 error to form fields, by matching the formats of the service's messages.

import { toArray } from "./form_state.js";

/** Returns the field whose `getTerms(field)` has the earliest, then longest, match in `message`. */
function findFieldByTerms(message, fields, getTerms) {
  const terms = fields.flatMap((field) =>
    getTerms(field).map((term) => ({ field, index: message.indexOf(term), length: term.length })),
  );
  const matches = terms.filter(({ index }) => index >= 0);
  return matches.sort((a, b) => a.index - b.index || b.length - a.length)[0]?.field;
}

/** Returns the first field that has a value and whose name is a word of `message`. */
function findFieldByName(message, state) {
  const fields = (message.match(/\w+/g) ?? []).map((word) => state.findField(word));
  return fields.find((field) => field?.name in state.values);
}

/** Tries, in order: "option NAME", a quoted value, a file name, and a bare field name. */
function findInvalidField(message, state) {
  const optionNames = [...message.matchAll(/\boptions? (\w+)/g)].map((match) => match[1]);
  const quoteValues = ({ name }) =>
    toArray(state.values[name]).flatMap((value) => (typeof value === "string" ? `"${value}"` : []));
  return (
    optionNames.map((name) => state.findField(name)).find(Boolean) ??
    findFieldByTerms(message, state.fields, quoteValues) ??
    findFieldByTerms(message, state.fields, ({ name }) => state.getFileNames(name)) ??
    findFieldByName(message, state)
  );
}

// A name after the word "option", in backticks, or with an underscore and outside a quoted name.
const OPTION_NAME = /(?<=\boption )\w+|`\w+`|(?<= )\w+_\w+(?![\w"]|\.\w)/g;

/** Replaces option names with their labels: `option by` becomes `option “Class column”`. */
export function replaceOptionNames(message, state) {
  return message.replace(OPTION_NAME, (match) => {
    const field = state.findField(match.replaceAll("`", ""));
    return field ? `“${field.label}”` : match;
  });
}

/** Splits a problem's `detail` into `[field, message]` pairs. An unknown field is undefined. */
export function mapErrorToFields(detail, state) {
  // Errors across several options have the format "body: reason".
  if (detail.startsWith("body: ")) {
    const reason = detail.slice("body: ".length);
    return [[findFieldByName(reason, state), replaceOptionNames(reason, state)]];
  }
  // Errors in single options have the format "seed: reason; gene_sets.0: reason".
  const names = state.fields.map((field) => field.name);
  const prefix = `(${names.join("|")})(?:\\.[^\\s:]+)?: `;
  const matches = [...detail.matchAll(new RegExp(`(?:^|; )${prefix}(.*?)(?=; ${prefix}|$)`, "gs"))];
  // A message that starts with a file name such as "samples.csv: " has the same format.
  const fileNames = names.flatMap((name) => state.getFileNames(name));
  if (matches[0]?.index === 0 && !fileNames.some((fileName) => detail.startsWith(fileName))) {
    return matches.map(([, name, reason]) => [state.findField(name), reason]);
  }
  return [[findInvalidField(detail, state), replaceOptionNames(detail, state)]];
}
