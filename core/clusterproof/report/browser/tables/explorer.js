// A table beside the details of its selected row. That row is always one of those on show.
import { addElement } from "../dom.js";
import { getParameter, updateState } from "../navigation.js";
import { DataTable } from "./data_table.js";

/**
 * Add the table of `options`, and return a function that updates it from the URL.
 * The parameter `options.key` holds the selected row's ID, and that key with an "s" the query.
 * `renderDetail(pane, row)` fills the empty pane.
 */
export function addExplorer(parent, options, renderDetail) {
  const { key, getId = (row) => `${options.columns[0].cells[row]}` } = options;
  const root = addElement(parent, "div", { class: "explorer wide" });
  const selectRow = (row, replace) => {
    table.selectedRow = row;
    const id = row === undefined ? "" : getId(row);
    updateState({ [key]: id, [`${key}s`]: table.input.value }, { replace });
  };
  const table = new DataTable(root, {
    ...options,
    isWide: false,
    onSelect: (row, isStep) => {
      selectRow(row, isStep);
      const isStacked = pane.offsetLeft === table.root.offsetLeft;
      if (isStacked && !isStep) pane.scrollIntoView();
    },
    onChange: (isNewQuery) => {
      const isKept = !isNewQuery && table.pageRows.includes(table.selectedRow);
      selectRow(isKept ? table.selectedRow : table.pageRows[0], true);
    },
  });
  const pane = addElement(root, "div", { class: "card detail" });
  table.filterRows();

  /** Several rows can have one ID, so the selected row takes precedence. */
  const findRow = (id) => {
    if (Number.isInteger(table.selectedRow) && getId(table.selectedRow) === id)
      return table.selectedRow;
    for (let row = 0; row < table.rowCount; row++) if (getId(row) === id) return row;
    return options.findRow?.(id);
  };
  const setQuery = (query) => {
    table.input.value = query;
    table.filterRows();
  };
  let [appliedQuery, renderedRow] = ["", null];
  return () => {
    const [id, query] = [getParameter(key), getParameter(`${key}s`)];
    if (query !== appliedQuery && query !== table.input.value) setQuery(query);
    appliedQuery = query;
    const requestedRow = id ? findRow(id) : undefined;
    if (requestedRow !== undefined && !table.rows.includes(requestedRow)) {
      if (table.filter) table.filter.selectedIndex = 0;
      setQuery("");
    } else if (id && requestedRow === undefined) setQuery(id);
    const row = requestedRow ?? table.rows[0];
    const isLinkTarget = requestedRow !== undefined && requestedRow !== table.selectedRow;
    table.selectRow(row);
    if (row === renderedRow) return;
    renderedRow = row;
    pane.replaceChildren();
    if (row === undefined) addElement(pane, "p", { class: "placeholder" }, "Nothing is selected.");
    else renderDetail(pane, row);
    const { top } = pane.getBoundingClientRect();
    if (isLinkTarget && (top < 0 || top > 0.8 * innerHeight)) pane.scrollIntoView();
  };
}
