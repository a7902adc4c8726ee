// Selects columns in place of input files: several of one dataset, or one of each dataset.

import { createElement, setChildren } from "../dom.js";
import { createCheckbox, createCheckboxGroup, createCodec, createSelect } from "./controls.js";

function createColumnInput(attributes, choices, column, setColumn) {
  if (choices) return createSelect(attributes, choices, column, setColumn, "No column");
  const oninput = (event) => setColumn(event.target.value.trim());
  return createElement("input", {
    ...attributes,
    value: column,
    placeholder: "A column's name",
    oninput,
  });
}

/** Selects any number of one dataset's columns. Label files in the same field are kept. */
function createMultipleColumnInput(field, choices, getSources, setSources) {
  const isColumn = (source) => typeof source === "string";
  const columns = getSources().filter(isColumn);
  const setColumns = (names) =>
    setSources([...getSources().filter((source) => !isColumn(source)), ...names]);
  const attributes = { "aria-label": `${field.label}: columns` };
  if (choices) return createCheckboxGroup(attributes, choices, columns, setColumns);
  const { format, parse } = createCodec({ is_list: true });
  return createElement("input", {
    ...attributes,
    value: format(columns),
    placeholder: "One column; another",
    oninput: (event) => setColumns(parse(event.target.value)),
  });
}

/** `choicesByFile` holds a `[file name, choices]` pair for each dataset. */
export function createColumnSelector(field, choices, choicesByFile, getSources, setSources) {
  if (field.is_list && !field.per_item_of) {
    return createMultipleColumnInput(field, choices, getSources, setSources);
  }
  const getColumns = () =>
    getSources().map((source) => (typeof source === "string" ? source : null));
  const setSharedColumn = (name) => setSources(name ? [name] : []);
  const renderShared = () =>
    createColumnInput(
      { "aria-label": `${field.label}: column` },
      choices,
      getColumns()[0],
      setSharedColumn,
    );
  if (choicesByFile.length === 0) return renderShared();

  const getFileColumns = () =>
    choicesByFile.map((_, index) => getColumns()[getColumns().length > 1 ? index : 0] ?? null);
  const renderPerFile = () =>
    choicesByFile.map(([fileName, fileChoices], index) => {
      const setColumn = (name) => setSources(getFileColumns().with(index, name || null));
      const input = createColumnInput({}, fileChoices, getFileColumns()[index], setColumn);
      return createElement("label", {}, fileName, input);
    });
  const isPerFile = getColumns().length > 1 && getColumns().some(Boolean);
  const container = createElement("div", {}, isPerFile ? renderPerFile() : renderShared());
  const toggle = createCheckbox("The column differs between datasets", isPerFile, (isChecked) => {
    if (!isChecked && getColumns().some(Boolean)) setSharedColumn(getColumns().find(Boolean));
    setChildren(container, isChecked ? renderPerFile() : renderShared());
  });
  return [container, toggle];
}
