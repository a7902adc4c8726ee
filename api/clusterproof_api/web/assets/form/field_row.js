// One form field: its label, control, error message and help text.

import { createElement, setChildren } from "../dom.js";
import { createOptionControl, getFieldId } from "./controls.js";
import { replaceOptionNames } from "./field_errors.js";
import { SourceControl } from "./source_control.js";

export class FieldRow {
  #container = createElement("div");
  /** The value and choices that are displayed, as JSON, to skip redundant renders. */
  #rendered;

  constructor(field, state, saved) {
    Object.assign(this, { field, state });
    const id = getFieldId(field);
    this.alert = createElement("p", { class: "error", id: `${id}-error`, role: "alert" });
    if (field.control === "source") {
      this.sourceControl = new SourceControl(field, state, saved, this.setError.bind(this));
      setChildren(this.#container, this.sourceControl.element);
    }
    const isWide = field.control === "source" && field.is_list && !field.accepts_column;
    const labelMatchesName = field.label.toLowerCase() === field.name.replaceAll("_", " ");
    this.element = createElement(
      "div",
      { class: isWide ? "field wide" : "field", "data-field": field.name },
      createElement("label", { for: id, id: `${id}-label` }, field.label),
      // The docs and the service's error messages use the field's name, not its label.
      !field.is_primary && !labelMatchesName && createElement("code", {}, field.name),
      this.#container,
      this.alert,
      createElement(
        "p",
        { class: "help", id: `${id}-help` },
        replaceOptionNames(field.help, state),
      ),
    );
    state.addEventListener("change", (event) => {
      // The focused control already shows the new value, and rendering it would interrupt typing.
      const isUserEdit = event.detail === field && this.#hasFocus();
      if (isUserEdit) this.#rendered.value = JSON.stringify(state.getValue(field));
    });
  }

  #hasFocus() {
    return this.#container.contains(document.activeElement);
  }

  render(options) {
    const { field, state } = this;
    const [choices, choicesByFile] = [options.getChoices(field), options.getChoicesByFile(field)];
    const value = state.getValue(field);
    const next = {
      value: JSON.stringify(value),
      choices: JSON.stringify([choices, choicesByFile]),
    };
    if (this.#rendered?.choices === next.choices && this.#rendered.value === next.value) return;
    this.#rendered = next;
    const hadFocus = this.#hasFocus();
    const setValue = (newValue) => state.setValue(field, newValue);
    if (this.sourceControl) this.sourceControl.render(choices, choicesByFile);
    else setChildren(this.#container, createOptionControl(field, value, setValue, choices));
    if (hadFocus && !this.#hasFocus()) this.focus();
  }

  /** Shows `message` below the control. An empty string clears the error. */
  setError(message) {
    setChildren(this.alert, message);
    this.element.classList.toggle("invalid", Boolean(message));
    document.getElementById(getFieldId(this.field))?.setAttribute("aria-invalid", Boolean(message));
    if (!message) return;
    for (const details of document.querySelectorAll("details")) {
      details.open ||= details.contains(this.element);
    }
  }

  focus() {
    this.#container.querySelector("select, input:not([hidden]), button").focus();
  }
}
