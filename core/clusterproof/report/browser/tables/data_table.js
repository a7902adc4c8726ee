// A paginated table that can be searched, filtered, sorted and exported.
import { addButton, addCaption, addElement, addSelect, downloadBlob } from "../dom.js";
import { FORMATTERS, formatCell, formatCount, formatCsv } from "../format.js";
import { buildLink } from "../navigation.js";

const PAGE_SIZE = 15;
// A table of up to this many rows has one page and no search box.
const MAX_SHORT_ROWS = 20;
const LONG_TEXT_LENGTH = 24;
const COLLATOR = new Intl.Collator("en", { numeric: true });

export class DataTable {
  /** The indices of the rows that pass the search and the filter, in their displayed order. */
  rows = [];
  start = 0;
  selectedRow = null;
  #sort = null;

  /**
   * `options` has the fields of `Table` in content.py, and optionally:
   * - `search(query)`, which returns the matching `rows` and a `note` about them;
   * - `onFocus()`, which prepares the search;
   * - `onChange(isNewQuery)`, which is called when the reader changes which rows are shown;
   * - `onSelect(row, isStep)`, which makes the rows selectable by click and by arrow key.
   */
  constructor(parent, options) {
    const { title, caption, columns, noun, isWide, filterHeader } = options;
    this.options = { search: (query) => this.#searchTexts(query), ...options };
    this.columns = columns.filter(({ style }) => style !== "terms");
    this.rowCount = columns[0]?.cells.length ?? 0;
    const isLong = this.rowCount > (options.pageSize ?? MAX_SHORT_ROWS);
    this.pageSize = options.pageSize ?? (isLong ? PAGE_SIZE : MAX_SHORT_ROWS);
    this.root = addElement(parent, "div", { class: `card data-table${isWide ? " wide" : ""}` });
    const heading = addElement(this.root, "div", { class: "toolbar" });
    addElement(heading, "h3", {}, title);
    addCaption(this.root, caption);
    const controls = addElement(this.root, "div", { class: "toolbar" });
    this.input = addElement(controls, "input", {
      type: "search",
      placeholder: options.placeholder ?? `Search the ${noun}`,
      "aria-label": `Search the ${noun}`,
    });
    this.input.hidden = !(isLong || options.onSelect);
    this.input.addEventListener("input", () => this.#refresh(true));
    this.input.addEventListener("focus", () => options.onFocus?.());
    this.filterColumn = columns.find(({ header }) => header && header === filterHeader);
    if (this.filterColumn) {
      const values = [...new Set(this.filterColumn.cells)].filter(Boolean).sort(COLLATOR.compare);
      this.filter = addSelect(controls, filterHeader, ["all", ...values], () => this.#refresh());
    }
    if (this.columns.some(({ isExtra }) => isExtra)) {
      const label = addElement(heading, "label");
      this.extraToggle = addElement(label, "input", { type: "checkbox" });
      this.extraToggle.addEventListener("change", () => this.render());
      label.append(" All statistics");
    }
    addButton(heading, "Export CSV", () => {
      const blob = new Blob([formatCsv(this.columns, this.rows)], { type: "text/csv" });
      const { group } = this.root.closest(".part").dataset;
      downloadBlob(blob, `${group || document.title} ${options.exportName ?? title}`, "csv");
    });
    this.note = addElement(this.root, "p", { class: "search-note", role: "status" });
    const scroller = addElement(this.root, "div", { class: "scroller" });
    this.table = addElement(scroller, "table", { "aria-label": noun });
    this.pager = addElement(this.root, "div", { class: "pager" });
    this.status = addElement(this.pager, "span");
    this.buttons = [
      addButton(this.pager, "Previous", () => this.#turnPage(-1)),
      addButton(this.pager, "Next", () => this.#turnPage(1)),
    ];
    this.pager.hidden = !isLong && this.rowCount > 0;
    if (options.onSelect) {
      this.table.tabIndex = 0;
      this.table.addEventListener("keydown", (event) => this.#handleKey(event));
    }
  }

  get pageRows() {
    return this.rows.slice(this.start, this.start + this.pageSize);
  }

  /** Apply the search, the filter and the sort order, and show the first page. */
  filterRows() {
    const query = this.input.value.trim();
    const allRows = () => Array.from({ length: this.rowCount }, (_, row) => row);
    const { rows, note = "" } = query ? this.options.search(query) : { rows: allRows() };
    const value = this.filter?.selectedIndex ? this.filter.value : null;
    this.rows = value ? rows.filter((row) => this.filterColumn.cells[row] === value) : rows;
    if (this.#sort) this.rows.sort((a, b) => this.#compareRows(a, b));
    const isFilteredOut = rows.length > 0 && !this.rows.length;
    const filterNote = isFilteredOut ? ` The filter "${value}" hides every match.` : "";
    this.note.textContent = note + filterNote || (query && !rows.length ? "No match." : "");
    this.start = 0;
    this.render();
  }

  /** Highlight `row` and turn to its page. */
  selectRow(row) {
    const index = Math.max(this.rows.indexOf(row), 0);
    this.start = index - (index % this.pageSize);
    this.selectedRow = row;
    this.render();
  }

  render() {
    const columns = this.columns.filter(({ isExtra }) => !isExtra || this.extraToggle.checked);
    const focusedHeader = this.table.querySelector("th :focus")?.textContent;
    this.table.replaceChildren();
    const headers = addElement(addElement(this.table, "thead"), "tr");
    for (const column of columns) {
      const cell = addElement(headers, "th", { scope: "col" });
      cell.classList.toggle("numeric", column.style !== "text");
      if (this.#sort?.column === column)
        cell.setAttribute("aria-sort", this.#sort.sign > 0 ? "ascending" : "descending");
      const button = addButton(cell, column.header, () => this.#sortBy(column));
      if (column.header === focusedHeader) button.focus();
    }
    const body = addElement(this.table, "tbody");
    for (const row of this.pageRows) this.#addRow(body, columns, row);
    const end = this.start + this.pageRows.length;
    const [first, last] = [this.start + 1, end].map(FORMATTERS.count);
    const { noun } = this.options;
    this.status.textContent = end
      ? `${first}–${last} of ${formatCount(this.rows.length, noun)}`
      : `No ${noun}`;
    this.buttons[0].disabled = !this.start;
    this.buttons[1].disabled = end === this.rows.length;
  }

  #addRow(body, columns, row) {
    const element = addElement(body, "tr");
    for (const column of columns) {
      const [text, link] = [formatCell(column, row), column.links?.[row]];
      const cell = addElement(element, "td", { "data-header": column.header }, link ? "" : text);
      if (column.style !== "text") cell.className = "numeric";
      else if (text.length > LONG_TEXT_LENGTH) cell.className = "long";
      if (!link) continue;
      const anchor = addElement(cell, "a", { href: buildLink(link) }, text);
      // The link keeps the other URL parameters, which may have changed since.
      anchor.addEventListener("click", () => anchor.setAttribute("href", buildLink(link)));
    }
    if (!this.options.onSelect) return;
    element.setAttribute("aria-selected", row === this.selectedRow);
    element.addEventListener("click", ({ target }) => {
      if (!target.closest("a")) this.options.onSelect(row, false);
    });
  }

  #refresh(isNewQuery = false) {
    this.filterRows();
    this.options.onChange?.(isNewQuery);
  }

  #turnPage(step) {
    this.start += step * this.pageSize;
    this.render();
    this.options.onChange?.(false);
  }

  #handleKey(event) {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const row = this.rows[this.rows.indexOf(this.selectedRow) + step];
    if (row === undefined) return;
    event.preventDefault();
    this.options.onSelect(row, true);
  }

  /** Sort texts and p-values ascending first, and other numbers descending first. */
  #sortBy(column) {
    const firstSign = ["text", "p"].includes(column.style) ? 1 : -1;
    this.#sort = { column, sign: this.#sort?.column === column ? -this.#sort.sign : firstSign };
    this.#refresh();
  }

  /** Blank cells come last in both directions. */
  #compareRows(rowA, rowB) {
    const { column, sign } = this.#sort;
    const [a, b] = [column.cells[rowA] ?? "", column.cells[rowB] ?? ""];
    if (a === "" || b === "") return (a === "") - (b === "");
    return sign * (column.style === "text" ? COLLATOR.compare(a, b) : a - b);
  }

  /** Match the rows that have every word. If there are none, the words are a list of names. */
  #searchTexts(query) {
    const columns = this.options.columns.filter(({ style }) => ["text", "terms"].includes(style));
    this.texts ??= Array.from({ length: this.rowCount }, (_, row) =>
      columns.map(({ cells }) => `${cells[row] ?? ""}`.toLowerCase()),
    );
    const words = splitQuery(query.toLowerCase());
    const findRows = (isMatch) => [...this.texts.keys()].filter((row) => isMatch(this.texts[row]));
    const exactRows = findRows((texts) => texts[0] === query.toLowerCase());
    const rows = findRows((texts) => words.every((w) => texts.some((text) => text.includes(w))));
    if (rows.length) return { rows: [...new Set([...exactRows, ...rows])] };
    const names = new Set(words);
    return { rows: findRows((texts) => texts.flatMap(splitQuery).some((w) => names.has(w))) };
  }
}

/** Split a phrase or a pasted list into words. */
export function splitQuery(query) {
  return query.split(/[\s,;]+/).filter(Boolean);
}
