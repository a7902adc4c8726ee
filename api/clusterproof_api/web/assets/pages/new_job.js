// The form that submits a job of any kind.

import { ApiError, callApi, getJson } from "../api.js";
import {
  createAlert,
  createButton,
  createDiv,
  createHandler,
  createSubmitButton,
  createElement,
  showPage,
} from "../dom.js";
import { ColumnOptions } from "../form/column_options.js";
import { discardExample, loadExample } from "../form/example.js";
import { mapErrorToFields } from "../form/field_errors.js";
import { FieldRow } from "../form/field_row.js";
import { FormState } from "../form/form_state.js";
import { FormValidator } from "../form/validator.js";
import { STRATIFIED_QUESTION } from "./home.js";

// By serialized request, so that pressing Run again after a lost response creates no second job.
const idempotencyKeys = new Map();

function getIdempotencyKey(request) {
  const [json, randomWords] = [JSON.stringify(request), crypto.getRandomValues(new Uint32Array(4))];
  if (!idempotencyKeys.has(json)) idempotencyKeys.set(json, randomWords.join("-"));
  return idempotencyKeys.get(json);
}

/** Returns the values that the URL's query selects, or else those saved in this tab. */
async function loadInitialValues(state) {
  const query = new URLSearchParams(location.search);
  if (query.has("example")) return loadExample(state.form);
  if (query.has("classifier"))
    return {
      classifier: {
        name: query.get("classifier"),
        version: Number(query.get("version")) || undefined,
      },
    };
  if (query.has("labels")) {
    return { labels: { job: query.get("labels") }, stratify_by: query.get("stratify_by") };
  }
  if (!query.has("from")) return state.readSaved();
  const request = await getJson(`/v1/jobs/${encodeURIComponent(query.get("from"))}/request`);
  await state.load(request);
  // Drop a generated title, so that it is regenerated when the options change.
  if (request.metadata.title === state.defaultTitle) delete request.metadata.title;
  return request;
}

function createTitleInput(state) {
  const input = createElement("input", {
    id: "title",
    maxlength: 200,
    autocomplete: "off",
    oninput: () => {
      state.metadata.title = input.value;
      state.save();
    },
  });
  state.addEventListener("change", () => input.setAttribute("placeholder", state.defaultTitle));
  return input;
}

async function submitJob(state, validator) {
  if ((await Promise.all(state.pendingUploads)).includes(false)) {
    throw new Error("The job was not started, because an upload did not finish.");
  }
  await validator.waitUntilCurrent();
  const errors = validator.findMissingFields().map((field) => [field, "This field is required."]);
  errors.push(...validator.options.listUnknownNames());
  if (errors.length) validator.showErrors(errors);
  if (validator.focusFirstError()) return;
  const request = state.buildSubmission();
  try {
    const headers = { "Idempotency-Key": getIdempotencyKey(request) };
    const job = await callApi("POST", "/v1/jobs", request, headers);
    state.deleteSaved();
    location.assign(`/jobs/${job.id}`);
  } catch (error) {
    if (error.status !== 422) throw error;
    validator.showErrors(mapErrorToFields(error.message, state));
    validator.focusFirstError();
  }
}

/** When either control receives two files, assigns the smaller one to the sample sheet. */
function linkSourceControls(sheetControl, matrixControl) {
  for (const control of [sheetControl, matrixControl]) {
    control.onFiles = (files) => {
      const isPair = files.length === 2 && files.every(([path]) => !path.includes("/"));
      if (!isPair) return control.addFiles(files);
      const [smaller, larger] = files.sort(([, a], [, b]) => a.size - b.size);
      sheetControl.addFiles([smaller]);
      matrixControl.addFiles([larger]);
    };
  }
}

function renderFieldGroups(state, rows) {
  const getElement = (field) => rows.get(field.name).element;
  const isSet = (field) => field.name in state.values;
  const primaryFields = state.fields.filter((field) => field.is_primary);
  const advancedFields = state.fields.filter((field) => !field.is_primary);
  function renderGroup(title) {
    const fields = advancedFields.filter((field) => field.group === title);
    const summary = createElement("summary", {}, title);
    const attributes = { class: "option-group", open: fields.some(isSet) };
    const content = createDiv("fields", fields.map(getElement));
    return fields.length > 0 && createElement("details", attributes, summary, content);
  }
  const details = createElement(
    "details",
    { class: "card", open: advancedFields.some(isSet) },
    createElement("summary", {}, "More options"),
    state.form.groups.map(renderGroup),
  );
  const primaryCard = createDiv("card", createDiv("fields", primaryFields.map(getElement)));
  return [primaryCard, advancedFields.length > 0 && details];
}

/** Returns the saved `classifiers` and `gene_sets`, as far as the form's fields accept them. */
async function loadSavedVersions({ fields }) {
  const lists = await Promise.all([
    fields.some((field) => field.accepts_classifier) && getJson("/v1/classifiers"),
    fields.some((field) => field.accepts_collection) && getJson("/v1/saved-gene-sets"),
  ]);
  return Object.assign({}, ...lists);
}

/** Returns the study form for single cells, which cannot run without a column of cell types. */
function buildStratifiedForm(form) {
  const overrides = {
    matrix: { help: "Raw counts of cells: .h5ad, .loom, .rds, a table or Cell Ranger's output." },
    stratify_by: { is_required: true },
  };
  const fields = form.fields.map((field) => ({ ...field, ...overrides[field.name] }));
  return { ...form, question: STRATIFIED_QUESTION, has_example: false, fields };
}

export async function showNewJob(app, kind) {
  const kindForm = app.findForm(kind);
  if (!kindForm) throw new ApiError(404, `there is no analysis of kind "${kind}"`);
  const isStratified = location.search === "?stratified";
  const form = isStratified ? buildStratifiedForm(kindForm) : kindForm;
  const state = new FormState(form, app.session.key_name);
  const staleFields = await state.load(await loadInitialValues(state));
  // Remove the query, so that a reload restores later edits instead of the initial values.
  if (!isStratified) history.replaceState(null, "", location.pathname);
  const saved = await loadSavedVersions(form);

  const [alert, headerAlert, titleInput] = [createAlert(), createAlert(), createTitleInput(state)];
  const rows = new Map(form.fields.map((f) => [f.name, new FieldRow(f, state, saved)]));
  state.addEventListener("change", ({ detail: field }) => discardExample(state, field));
  const options = new ColumnOptions(state);
  const validator = new FormValidator(state, options, rows, alert);
  const controls = options.sheetAndMatrixFields.map(({ name }) => rows.get(name).sourceControl);
  if (controls.length) linkSourceControls(...controls);

  function refreshForm() {
    titleInput.value = state.metadata.title ?? "";
    titleInput.placeholder = state.defaultTitle;
    validator.validate();
  }

  function createResetButton(label, loadValues) {
    const resetForm = async () => {
      await state.load(await loadValues());
      for (const row of rows.values()) row.setError("");
      refreshForm();
    };
    return createButton(label, createHandler(headerAlert, resetForm));
  }

  const header = createDiv(
    "page-header",
    createElement(
      "div",
      {},
      createElement("p", { class: "eyebrow" }, form.title),
      createElement("h1", {}, form.question),
    ),
    createDiv(
      "actions",
      form.has_example && createResetButton("Try the simulated example", () => loadExample(form)),
      createResetButton("Start afresh", () => ({})),
    ),
  );
  const sidebar = createElement(
    "aside",
    { class: "card", "aria-labelledby": "sidebar-title" },
    createElement(
      "h2",
      { id: "sidebar-title" },
      validator.sourceFields.length ? "What was read" : "Run",
    ),
    validator.status,
    validator.summary,
    createElement("label", { for: "title" }, "Name of this job"),
    titleInput,
    alert,
    createSubmitButton("Run"),
  );
  const onsubmit = createHandler(alert, () => submitJob(state, validator));
  const fieldGroups = createElement("div", {}, renderFieldGroups(state, rows));
  const formElement = createElement("form", { class: "analysis", onsubmit }, fieldGroups, sidebar);
  showPage(form.title, header, headerAlert, formElement);
  refreshForm();
  for (const { name } of staleFields)
    rows.get(name).setError("The file was deleted. Upload it again.");
}
