// Controls for option fields. Each takes the current value and a `setValue` callback.

import { createElement, setChildren } from "../dom.js";
import { toArray } from "./form_state.js";

export const getFieldId = (field) => `field-${field.name}`;

export const buildAttributes = (field) => ({
  id: getFieldId(field),
  "aria-describedby": `${getFieldId(field)}-help ${getFieldId(field)}-error`,
  "aria-required": field.is_required && "true",
});

/** Appends the `values` that are not among `choices`, so that every submitted value is visible. */
function extendChoices(choices, values) {
  const extraValues = values.filter((value) => choices.every((choice) => choice.value !== value));
  return [...choices, ...extraValues.map((value) => ({ value, label: String(value) }))];
}

/** If `emptyLabel` is set, the first option has that label and an undefined value. */
export function createSelect(attributes, choices, value, setValue, emptyLabel) {
  const options = extendChoices(choices, toArray(value));
  if (emptyLabel) options.unshift({ label: emptyLabel });
  return createElement(
    "select",
    { ...attributes, onchange: (event) => setValue(options[event.target.selectedIndex].value) },
    options.map((option) =>
      createElement("option", { selected: option.value === value }, option.label),
    ),
  );
}

export function createCheckbox(label, checked, setValue) {
  const input = createElement("input", {
    type: "checkbox",
    checked,
    onchange: () => setValue(input.checked),
  });
  return createElement("label", { class: "checkbox" }, input, label);
}

/** Creates a multiple selection whose values are in the order in which they were checked. */
export function createCheckboxGroup(attributes, choices, initialValues, setValue, showsOrder) {
  let values = initialValues;
  const hint = createElement("p", { class: "help" });
  const updateHint = () =>
    setChildren(hint, showsOrder && values.length > 1 && `In this order: ${values.join(", ")}`);
  const checkboxes = extendChoices(choices, values).map(({ value, label }) =>
    createCheckbox(label, values.includes(value), (isChecked) => {
      values = isChecked ? [...values, value] : values.filter((item) => item !== value);
      setValue(values);
      updateHint();
    }),
  );
  const groupAttributes = { ...attributes, role: "group", class: "checkboxes" };
  updateHint();
  return [createElement("div", groupAttributes, checkboxes), hint];
}

// Both parsers return invalid text unchanged, so that the service reports the error.
const parseNumber = (text) => (Number.isFinite(Number(text)) ? Number(text) : text);

function parseJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** Returns the functions that convert a field's value to and from text, and a syntax hint. */
export function createCodec({ control, is_list }) {
  if (control === "json") return { format: JSON.stringify, parse: parseJson, hint: "As JSON" };
  const parse = control === "number" ? parseNumber : (text) => text.trim();
  if (!is_list) return { format: String, parse };
  // Names may contain commas, so only semicolons separate them.
  const [delimiter, separator] = control === "number" ? [/[\s,;]+/, ", "] : [";", "; "];
  const splitItems = (text) => text.split(delimiter).filter((item) => item.trim());
  return {
    format: (values) => toArray(values).join(separator),
    parse: (text) => splitItems(text).map(parse),
    hint: `One${separator}another`,
  };
}

function createTextInput(field, value, setValue, placeholder) {
  const { format, parse, hint } = createCodec(field);
  const input = createElement("input", {
    ...buildAttributes(field),
    value: toArray(value).length ? format(value) : "",
    placeholder: toArray(field.default).length ? format(field.default) : (placeholder ?? hint),
    autocomplete: "off",
    spellcheck: "false",
    oninput: () => setValue(input.value.trim() ? parse(input.value) : undefined),
  });
  return input;
}

/** `sheetChoices` are the columns or classes read from the uploaded files, if available. */
export function createOptionControl(field, value, setValue, sheetChoices) {
  const choices = sheetChoices ?? (field.control === "choice" ? field.choices : undefined);
  if (!choices) {
    const columnHint = field.column_sources.length ? "Add the files, or type a name" : undefined;
    const placeholder = field.class_field ? "Choose the column, or type a name" : columnHint;
    return createTextInput(field, value, setValue, placeholder);
  }
  const [id, values] = [getFieldId(field), toArray(value)];
  // Checkboxes cannot say which input has which value, so one value is selected for all inputs.
  if (field.is_list && (!field.per_item_of || values.length > 1)) {
    const attributes = { id, "aria-labelledby": `${id}-label` };
    return createCheckboxGroup(attributes, choices, values, setValue, Boolean(field.class_field));
  }
  const emptyLabel = field.is_required ? "Choose…" : field.default === null && "Not set";
  return createSelect(buildAttributes(field), choices, values[0], setValue, emptyLabel);
}
