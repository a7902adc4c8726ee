// Formatting of numbers and names for display.

const MAX_LISTED_ITEMS = 12;
const INTEGER_FORMAT = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** A formatter for each ColumnStyle of columns.py. */
export const FORMATTERS = {
  text: String,
  count: (value) => INTEGER_FORMAT.format(value),
  decimal: (value) => (Math.abs(value) < 1000 ? value.toFixed(2) : INTEGER_FORMAT.format(value)),
  number: (value) => {
    if (Math.abs(value) >= 1000) return INTEGER_FORMAT.format(value);
    const rounded = Number(value.toPrecision(3));
    return value && Math.abs(value) < 0.001 ? rounded.toExponential() : `${rounded}`;
  },
  p: (value) => {
    if (value < 1.05e-300) return "<1e-300";
    return value < 0.001 ? value.toExponential(1) : value.toPrecision(2);
  },
  share: (value) => `${Number((100 * value).toFixed(1))}%`,
};

export function formatCell(column, row) {
  const cell = column.cells[row];
  return cell === null || cell === undefined ? "" : FORMATTERS[column.style](cell);
}

/** Format a count with its noun: "1 set", "1,200 sets". */
export function formatCount(count, pluralNoun) {
  return `${INTEGER_FORMAT.format(count)} ${count === 1 ? pluralNoun.slice(0, -1) : pluralNoun}`;
}

/** Join the first few of `items`, and count the rest. */
export function formatList(items) {
  const rest = items.length - MAX_LISTED_ITEMS;
  return items.slice(0, MAX_LISTED_ITEMS).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

/** Format `rows` of `columns` as CSV. As in jobs/csv_writer.py, no text can be a formula. */
export function formatCsv(columns, rows) {
  const formatField = (cell) => {
    if (typeof cell !== "string") return cell ?? "";
    return `"${cell.replace(/^[-=+@\t\r]/, "'$&").replaceAll('"', '""')}"`;
  };
  const records = rows.map((row) => columns.map(({ cells }) => cells[row]));
  const lines = [columns.map(({ header }) => header), ...records];
  // Excel needs the byte order mark to read UTF-8.
  return `\ufeff${lines.map((cells) => `${cells.map(formatField).join(",")}\r\n`).join("")}`;
}
