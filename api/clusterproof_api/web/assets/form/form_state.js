// A form's values. They are kept in sessionStorage, so they survive a reload or a new sign-in.

import { getJson } from "../api.js";
import { formatNames } from "../format.js";

const MAX_METADATA_LENGTH = 500;

export const toArray = (value) => (value == null ? [] : [value].flat());

const extractFileIds = (value) => toArray(value).flatMap((source) => source?.file ?? []);

/** Dispatches a `change` event, whose `detail` is the field, whenever a value is set. */
export class FormState extends EventTarget {
  /** Request values by field name. Defaults are omitted. */
  values = {};
  metadata = {};
  /** File records by ID. */
  files = new Map();
  /** For each upload in progress, a promise of whether it succeeds. */
  pendingUploads = new Set();

  constructor(form, keyName) {
    super();
    this.form = form;
    this.fields = form.fields;
    this.storageKey = `draft/${keyName}/${form.kind}`;
  }

  findField(name) {
    return this.fields.find((field) => field.name === name);
  }

  getValue(field) {
    return this.values[field.name] ?? field.default ?? undefined;
  }

  getFileIds(fieldName) {
    return extractFileIds(this.values[fieldName]);
  }

  getFileNames(fieldName) {
    return this.getFileIds(fieldName).map((id) => this.files.get(id).name);
  }

  setValue(field, value) {
    this.#storeValue(field, value);
    this.save();
    this.dispatchEvent(new CustomEvent("change", { detail: field }));
  }

  /** Sets a list of inputs. Values that were given for each input stay with their input. */
  setSources(field, sources) {
    const previous = toArray(this.getValue(field));
    for (const other of this.fields.filter(({ per_item_of }) => per_item_of === field.name)) {
      const values = toArray(this.values[other.name]);
      if (previous.length < 2 || values.length !== previous.length) continue;
      // Only a source may be null, which means none for that input.
      const missing = other.control === "source" ? [null] : [];
      const findValue = (source) => values[previous.indexOf(source)] ?? missing;
      const moved = sources.flatMap(findValue);
      this.setValue(other, moved.some(Boolean) ? moved : undefined);
    }
    this.setValue(field, sources);
  }

  #storeValue(field, value) {
    const isEmpty = toArray(value).length === 0 && toArray(field.default).length === 0;
    const isDefault = value == null || JSON.stringify(value) === JSON.stringify(field.default);
    if (isEmpty || isDefault) delete this.values[field.name];
    else this.values[field.name] = value;
  }

  /** Replaces all values with those of `request`. Returns the fields whose files were deleted. */
  async load(request) {
    const fileIds = this.fields.flatMap(({ name }) => extractFileIds(request[name]));
    await Promise.all(fileIds.map((id) => this.#fetchFileRecord(id)));
    const isAvailable = (source) => !source?.file || this.files.has(source.file);
    const staleFields = this.fields.filter(
      ({ name }) => !toArray(request[name]).every(isAvailable),
    );
    for (const field of this.fields) {
      const sources = toArray(request[field.name]).filter(isAvailable);
      const availableValue = field.is_list ? sources : sources[0];
      this.#storeValue(field, staleFields.includes(field) ? availableValue : request[field.name]);
    }
    this.metadata = { ...request.metadata };
    this.save();
    return staleFields;
  }

  async #fetchFileRecord(id) {
    try {
      this.files.set(id, await getJson(`/v1/files/${id}`));
    } catch (error) {
      if (error.status !== 404) throw error;
      this.files.delete(id);
    }
  }

  readSaved() {
    return JSON.parse(sessionStorage.getItem(this.storageKey)) ?? {};
  }

  save() {
    try {
      sessionStorage.setItem(this.storageKey, JSON.stringify(this.buildRequest(this.metadata)));
    } catch {
      // An inline table may exceed the storage quota. The form still works until it is reloaded.
    }
  }

  deleteSaved() {
    sessionStorage.removeItem(this.storageKey);
  }

  buildRequest(metadata) {
    return { kind: this.form.kind, ...this.values, metadata };
  }

  get defaultTitle() {
    const { test, reference, by } = this.values;
    const subject = test && reference ? `${test} against ${reference}` : by && `by ${by}`;
    const dataFields = this.fields.filter(
      (field) => field.accepts_directory || field.name === "genes",
    );
    const fileNames = dataFields.flatMap((field) => this.getFileNames(field.name));
    return [formatNames(fileNames, 2), subject].filter(Boolean).join(": ") || this.form.title;
  }

  /** Builds the request with `title` and `files` metadata, which the job list shows and searches. */
  buildSubmission() {
    const truncate = (text) => [...text].slice(0, MAX_METADATA_LENGTH).join("");
    const title = truncate(this.metadata.title?.trim() || this.defaultTitle);
    const files = truncate(this.fields.flatMap(({ name }) => this.getFileNames(name)).join(", "));
    return this.buildRequest({ ...this.metadata, title, files });
  }
}
