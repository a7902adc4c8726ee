// DOM construction. Text is only ever inserted as text nodes, so input cannot inject markup.

export function addElement(parent, tag, attributes = {}, text = "") {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

export function addButton(parent, text, onClick) {
  const button = addElement(parent, "button", { type: "button" }, text);
  button.addEventListener("click", onClick);
  return button;
}

export function addCaption(parent, text) {
  if (text) addElement(parent, "p", { class: "caption" }, text);
}

/** Add a list of the texts `options`, and call `onChange` with the index of the selected one. */
export function addSelect(parent, label, options, onChange) {
  const wrapper = addElement(parent, "label", {}, `${label} `);
  const select = addElement(wrapper, "select", { "aria-label": label });
  for (const option of options) addElement(select, "option", { value: option }, option);
  select.addEventListener("change", () => onChange(select.selectedIndex));
  return select;
}

/** Add a list of [name, text] pairs, without those whose text is empty. */
export function addFields(parent, fields) {
  const list = addElement(parent, "dl", { class: "fields" });
  for (const [name, text] of fields.filter(([, text]) => text)) {
    const item = addElement(list, "div");
    addElement(item, "dt", {}, name);
    addElement(item, "dd", {}, text);
  }
}

/** Return the line that identifies the analysis and contrast that `element` belongs to. */
export function getContext(element) {
  return element.closest(".part").dataset.context;
}

/** Download `blob` under a file name made from `name`. */
export function downloadBlob(blob, name, extension) {
  const stem = name.replace(/[^\p{L}\p{N}+-]+/gu, "_").slice(0, 120);
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: `${stem}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
