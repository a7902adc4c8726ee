// Clipboard access.

/** Copy the text of `element`. If a sandbox denies clipboard access, the text stays selected. */
export async function copyText(element, statusElement) {
  getSelection().selectAllChildren(element);
  try {
    if (!document.execCommand("copy")) await navigator.clipboard.writeText(`${getSelection()}`);
    statusElement.textContent = "Copied.";
  } catch {
    statusElement.textContent = "Selected: press Ctrl+C, or ⌘C, to copy.";
  }
}
