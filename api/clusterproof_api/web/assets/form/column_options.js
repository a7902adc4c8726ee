// Provides the uploaded files' columns and classes as choices for the fields that name them.

import { getJson } from "../api.js";
import { formatCount, formatNames } from "../format.js";
import { toArray } from "./form_state.js";

/** Whether `column` has several classes, and fewer distinct values than the sheet has rows. */
const isGrouping = (column, summary) =>
  column.classes.length > 1 && column.distinct_count < summary.row_count;
const findBaselines = (column) => column.classes.filter((item) => item.is_baseline);
const getSingleItem = (items) => (items.length === 1 ? items[0] : undefined);

/** Builds a choice for each column of a sheet summary, with the grouping columns first. */
function buildColumnChoices(summary, omitPreview) {
  if (!summary?.columns.length) return undefined;
  const columns = summary.columns.toSorted(
    (a, b) => isGrouping(b, summary) - isGrouping(a, summary),
  );
  return columns.map((column) => {
    const classNames = column.classes.map(({ name }) => name);
    const valueCount = formatCount(column.distinct_count, "value");
    const preview = isGrouping(column, summary) ? formatNames(classNames, 3) : valueCount;
    return { value: column.name, label: omitPreview ? column.name : `${column.name} — ${preview}` };
  });
}

export class ColumnOptions {
  // All three are keyed by the URL of a file's summary.
  #summaries = new Map();
  #errors = new Map();
  #requests = new Map();

  constructor(state) {
    this.state = state;
    /** The field that names the class column, if this kind has one. */
    this.classColumnField = state.findField(state.fields.find((f) => f.class_field)?.class_field);
    /** The sample sheet's field and the matrix's field, or an empty array. */
    this.sheetAndMatrixFields = (this.classColumnField?.column_sources ?? []).map((name) =>
      state.findField(name),
    );
  }

  #findSourceName(field) {
    return field.column_sources.find((name) => this.state.values[name]);
  }

  #buildUrls(field) {
    const header = this.state.values.sheet_header;
    const query = header === undefined ? "" : `?header=${header}`;
    const names = field.joins_sources ? field.column_sources : [this.#findSourceName(field)];
    const fileIds = names.flatMap((name) => this.state.getFileIds(name));
    return fileIds.map((id) => `/web/files/${id}/columns${query}`);
  }

  /** Fetches the summaries that are not cached. An unreadable file provides no choices. */
  async fetchSummaries() {
    const urls = this.state.fields.flatMap((field) => this.#buildUrls(field));
    for (const url of urls) {
      // Several fields may refer to the same file.
      if (this.#requests.has(url)) continue;
      const storeSummary = (summary) => this.#summaries.set(url, summary);
      const handleError = (error) =>
        error.status === 422 ? this.#errors.set(url, error.message) : this.#requests.delete(url);
      this.#requests.set(url, getJson(url).then(storeSummary, handleError));
    }
    await Promise.all(urls.map((url) => this.#requests.get(url)));
  }

  /** Returns the sample sheet's read error, which no dry run reports before classes are selected. */
  getSheetErrors() {
    const [sheetField] = this.sheetAndMatrixFields;
    if (!this.state.values[sheetField?.name]) return [];
    const message = this.#errors.get(this.#buildUrls(this.classColumnField)[0]);
    return message ? [[sheetField, message]] : [];
  }

  /** Whether `field` falls back to the matrix file, and that file has no sample annotations. */
  isSheetMissing(field) {
    const summary = this.#summaries.get(this.#buildUrls(field)[0]);
    if (!summary || field.column_sources.indexOf(this.#findSourceName(field)) < 1) return false;
    const hasNoClasses = summary.columns.every((column) => !isGrouping(column, summary));
    return !summary.can_embed_sheet || (summary.row_count > 0 && hasNoClasses);
  }

  /** Returns the first file's summary, restricted to the columns that all the field's files have. */
  getSummary(field) {
    const [first, ...rest] = this.#buildUrls(field).map((url) => this.#summaries.get(url));
    if (!first?.columns.length || this.isSheetMissing(field)) return undefined;
    const isShared = ({ name }) =>
      rest.every((summary) => summary?.columns.some((column) => column.name === name) ?? true);
    return { row_count: first.row_count, columns: first.columns.filter(isShared) };
  }

  /** Returns the column choices of all of the field's sources, unless one of them is unknown. */
  #joinChoices(field) {
    const { values } = this.state;
    const summaries = this.#buildUrls(field).map((url) => this.#summaries.get(url));
    const sourceCount = field.column_sources.filter((name) => values[name]).length;
    if (summaries.length < sourceCount || summaries.includes(undefined)) return undefined;
    // The last source is the matrix, whose columns are samples unless it has annotations.
    const hasAnnotations = summaries.at(-1)?.can_embed_sheet;
    if (hasAnnotations && !summaries.at(-1).columns.length) return undefined;
    const choices = summaries
      .slice(0, hasAnnotations ? undefined : -1)
      .flatMap((summary) => buildColumnChoices(summary) ?? []);
    const unique = new Map(choices.map((choice) => [choice.value, choice]));
    return unique.size ? [...unique.values()] : undefined;
  }

  #getSelectedColumn(field) {
    const name = this.state.values[field.name];
    return this.getSummary(field)?.columns.find((column) => column.name === name);
  }

  /** Returns the choices for `field`, or undefined if they are unknown and it needs a text input. */
  getChoices(field) {
    if (field.joins_sources) return this.#joinChoices(field);
    if (field.class_field) {
      const classes = this.#getSelectedColumn(this.state.findField(field.class_field))?.classes;
      if (!classes?.length) return undefined;
      return classes.map(({ name, row_count }) => ({
        value: name,
        label: `${name} (${row_count})`,
      }));
    }
    return buildColumnChoices(this.getSummary(field), field.is_list && !field.accepts_column);
  }

  /** Returns `[file name, choices]` pairs if `field` can name a different column in each file. */
  getChoicesByFile(field) {
    const urls = field.per_item_of && field.accepts_column ? this.#buildUrls(field) : [];
    if (urls.length < 2) return [];
    const names = this.state.getFileNames(this.#findSourceName(field));
    return urls.map((url, index) => [names[index], buildColumnChoices(this.#summaries.get(url))]);
  }

  /** Returns `[field, message]` for each column or class that the current files lack. */
  listUnknownNames() {
    return this.state.fields.flatMap((field) => {
      const choices = field.control === "name" ? this.getChoices(field) : undefined;
      const isUnknown = (name) => choices?.every(({ value }) => value !== name);
      const name = toArray(this.state.values[field.name]).find(isUnknown);
      if (name === undefined) return [];
      const noun = field.class_field ? "class" : "column";
      return [[field, `There is no ${noun} “${name}” in this file. Choose another, or clear it.`]];
    });
  }

  /**
   * Selects an unambiguous column and contrast. It replaces a class column that the sheet lacks,
   * which must be chosen again anyway. Clearing any other name would silently change the design.
   */
  applySuggestions() {
    const { state, classColumnField } = this;
    for (const [field] of this.listUnknownNames()) {
      if (field.is_required || field === classColumnField) state.setValue(field, undefined);
    }
    const summary = classColumnField && this.getSummary(classColumnField);
    if (!summary) return;
    const candidates = summary.columns.filter((column) => isGrouping(column, summary));
    const withBaseline = candidates.filter((column) => findBaselines(column).length);
    const name = (getSingleItem(candidates) ?? getSingleItem(withBaseline))?.name;
    if (name !== undefined && !state.values[classColumnField.name]) {
      state.setValue(classColumnField, name);
    }
    this.#suggestContrast(this.#getSelectedColumn(classColumnField));
  }

  #suggestContrast(column) {
    const { state } = this;
    const [reference, test] = [state.findField("reference"), state.findField("test")];
    const baseline = column && getSingleItem(findBaselines(column));
    if (!baseline || !reference?.is_required || state.values.reference || state.values.test) return;
    state.setValue(reference, baseline.name);
    state.setValue(test, getSingleItem(column.classes.filter((item) => item !== baseline))?.name);
  }
}
