// The control of an input field: files, named collections, columns or a saved classifier.

import { createButton, createDiv, createElement, setChildren } from "../dom.js";
import { formatBytes, formatCount } from "../format.js";
import { createClassifierSelector } from "./classifier_selector.js";
import { createColumnSelector } from "./column_selector.js";
import { buildAttributes, createCheckbox, getFieldId } from "./controls.js";
import { selectEarlierUpload } from "./earlier_uploads.js";
import { toArray } from "./form_state.js";
import { groupFiles, listDroppedFiles, listSelectedFiles, uploadGroup } from "./uploads.js";

const isUploadedOrInline = (source) => source instanceof Object && !source.builtin && !source.name;
// go-human is another name of go.
const formatCollectionName = ({ builtin, name, version }) =>
  builtin?.replace("go-human", "go") ?? [name, version].filter(Boolean).join("@");
const isSameCollection = (a, b) => formatCollectionName(a) === formatCollectionName(b);

export class SourceControl {
  #namedSources = createDiv("named-sources");
  #fileList = createElement("ul", { class: "chips" });
  #uploadList = createElement("ul", { class: "chips" });
  #browseLabel = createElement("span");
  #lastChoices = [];
  /** Receives dropped or selected files. A form replaces it to distribute them among fields. */
  onFiles = (files) => this.addFiles(files);

  constructor(field, state, saved, setError) {
    Object.assign(this, { field, state, saved, setError });
    const multiple = field.is_list || field.accepts_directory;
    const input = this.#createFileInput({ name: field.name, multiple });
    this.#browseLabel.id = `${getFieldId(field)}-browse`;
    this.browseButton = createButton(this.#browseLabel, () => input.click(), {
      ...buildAttributes(field),
      "aria-required": null,
      "aria-labelledby": `${getFieldId(field)}-label ${this.#browseLabel.id}`,
    });
    const directoryPicker = field.accepts_directory && this.#createDirectoryPicker();
    this.element = createElement(
      "div",
      {},
      this.#namedSources,
      this.#createDropZone(input, directoryPicker),
      field.accepts_pasted_list && this.#createPasteBox(),
    );
  }

  /** Creates a text area whose content is uploaded as a file, so that it is read like one. */
  #createPasteBox() {
    const onchange = () => {
      const name = `pasted_${this.field.name}.txt`;
      if (box.value.trim()) this.addFiles([[name, new File([box.value], name)]]);
      else this.#setSources([]);
    };
    const box = createElement("textarea", {
      class: "pasted-list",
      rows: 3,
      placeholder: "Or paste gene IDs here",
      "aria-label": `Paste the ${this.field.name}`,
      onchange,
    });
    return box;
  }

  #createFileInput(attributes) {
    const onchange = () => {
      this.onFiles(listSelectedFiles(input.files));
      input.value = "";
    };
    const input = createElement("input", { type: "file", hidden: true, onchange, ...attributes });
    return input;
  }

  #createDirectoryPicker() {
    const { name, label } = this.field;
    const input = this.#createFileInput({ name: `${name}-directory`, webkitdirectory: true });
    const attributes = { class: "subtle", "aria-label": `${label}: choose a directory` };
    return [createButton("or a directory", () => input.click(), attributes), input];
  }

  get #sources() {
    return toArray(this.state.getValue(this.field));
  }

  #setSources(sources) {
    if (this.field.is_list) this.state.setSources(this.field, sources);
    else this.state.setValue(this.field, sources.at(-1));
    this.#renderFileList();
  }

  #createDropZone(...pickers) {
    const attributes = {
      class: "drop-zone",
      ondragover: () => zone.classList.add("drag-over"),
      ondragleave: () => zone.classList.remove("drag-over"),
      ondrop: async (event) => {
        zone.classList.remove("drag-over");
        this.onFiles(await listDroppedFiles(event.dataTransfer));
      },
    };
    const addEarlier = () =>
      this.#addEarlierUpload().catch((error) => this.setError(error.message));
    const earlierButton = createButton("or an earlier upload", addEarlier, {
      class: "subtle",
      "aria-description": this.field.label,
    });
    const hint = createElement("span", { class: "help" }, "or drop here");
    const actions = createDiv("actions", this.browseButton, pickers, earlierButton, hint);
    const zone = createElement("div", attributes, this.#fileList, this.#uploadList, actions);
    return zone;
  }

  /** Uploads `[path, File]` pairs and adds them to the field's value. */
  addFiles(files) {
    const { is_list, accepts_directory } = this.field;
    if (!accepts_directory && !is_list && files.length > 1) {
      return this.setError(`This field accepts one file, not ${files.length}.`);
    }
    const errors = [];
    const uploads = groupFiles(files, is_list).map((group) =>
      this.#uploadWithProgress(group, errors),
    );
    // Wait for all uploads, so that the order of the files does not depend on which finishes first.
    const pendingUpload = Promise.all(uploads).then((records) => {
      this.state.pendingUploads.delete(pendingUpload);
      this.#addRecords(records.filter(Boolean));
      // Adding the other files clears the field's error, so it is set last.
      if (errors.length) this.setError(errors.join(" "));
      return records.every(Boolean);
    });
    this.state.pendingUploads.add(pendingUpload);
  }

  #addRecords(records) {
    if (records.length === 0) return;
    for (const record of records) this.state.files.set(record.id, record);
    // Files replace any column names, which are strings.
    const earlier = this.#sources.filter((source) => source instanceof Object);
    this.#setSources([...earlier, ...records.map(({ id }) => ({ file: id }))]);
    this.render(...this.#lastChoices);
  }

  async #addEarlierUpload() {
    const record = await selectEarlierUpload(this.field.label);
    this.#addRecords(toArray(record));
  }

  /** Returns the stored file's record, or null if the upload is aborted or adds to `errors`. */
  async #uploadWithProgress(group, errors) {
    const controller = new AbortController();
    const progressBar = createElement("progress", { "aria-label": `Uploading ${group.name}` });
    const stopButton = createButton("Stop", () => controller.abort(), { class: "subtle" });
    const item = createElement(
      "li",
      {},
      createElement("strong", {}, group.name),
      progressBar,
      stopButton,
    );
    this.#uploadList.append(item);
    try {
      const onProgress = (fraction) => progressBar.setAttribute("value", fraction);
      return await uploadGroup(group, onProgress, controller.signal);
    } catch (error) {
      if (!controller.signal.aborted)
        errors.push(`Uploading ${group.name} failed: ${error.message}`);
      return null;
    } finally {
      item.remove();
    }
  }

  #renderFileList() {
    const items = this.#sources.filter(isUploadedOrInline).map((source) => {
      const record = this.state.files.get(source.file);
      const name =
        record?.name ?? (source.job ? `From job ${source.job}` : "Sent with the first request");
      const removeSource = () => {
        this.#setSources(this.#sources.filter((item) => item !== source));
        this.browseButton.focus();
      };
      return createElement(
        "li",
        {},
        createElement("strong", {}, name),
        record && createElement("span", { class: "help" }, formatBytes(record.size)),
        createButton("Remove", removeSource, { class: "subtle", "aria-label": `Remove ${name}` }),
      );
    });
    setChildren(this.#fileList, items);
    const [emptyLabel, filledLabel] = this.field.is_list
      ? ["Choose files", "Add files"]
      : ["Choose a file", "Replace"];
    setChildren(this.#browseLabel, items.length ? filledLabel : emptyLabel);
  }

  #createCollectionCheckboxes() {
    const builtin = this.field.choices.map(({ value, label }) => [label, { builtin: value }]);
    const records = this.field.accepts_collection ? this.saved.gene_sets : [];
    const saved = records.map(({ name, version, sets }) => [
      `${name}@${version} (${formatCount(sets, "set")})`,
      { name, version },
    ]);
    const selected = this.#sources.filter((source) => source.name);
    // An earlier job's version stays visible, even if it is superseded or deleted.
    const earlier = selected
      .filter((source) => saved.every(([, other]) => !isSameCollection(source, other)))
      .map((source) => [formatCollectionName(source), source]);
    const checkboxes = [...builtin, ...saved, ...earlier].map(([label, collection]) => {
      const isMatch = (source) => isSameCollection(source, collection);
      return createCheckbox(label, this.#sources.some(isMatch), (isChecked) => {
        const remaining = this.#sources.filter((source) => !isMatch(source));
        this.#setSources(isChecked ? [...remaining, collection] : remaining);
      });
    });
    return createDiv("checkboxes", checkboxes);
  }

  render(choices, choicesByFile) {
    this.#lastChoices = [choices, choicesByFile];
    const { field } = this;
    const { accepts_column, accepts_classifier } = field;
    const [getSources, setSources] = [() => this.#sources, (sources) => this.#setSources(sources)];
    setChildren(
      this.#namedSources,
      this.field.choices.length > 0 && this.#createCollectionCheckboxes(),
      accepts_column && createColumnSelector(field, choices, choicesByFile, getSources, setSources),
      accepts_classifier &&
        createClassifierSelector(this.saved.classifiers, getSources, setSources),
    );
    this.#renderFileList();
  }
}
