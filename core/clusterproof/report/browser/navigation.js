// The state of the report, which is kept in the URL fragment so that any view can be linked to.
// A sandboxed frame cannot use the History API, so only `location` is used.

export const sections = [...document.querySelectorAll(".part")];
let parameters = new URLSearchParams(location.hash.slice(1));
let onStateChange = () => {};

export function getParameter(name) {
  return parameters.get(name) ?? "";
}

/** Return the sections of the group `part` (by default the first group), and the ungrouped ones. */
export function listSections(part) {
  const groups = sections.map(({ dataset }) => dataset.group).filter(Boolean);
  const group = groups.includes(part) ? part : groups[0];
  return sections.filter(({ dataset }) => !dataset.group || dataset.group === group);
}

/** Find the section that `state` names, or else the one that has a row that it selects. */
export function findSection(state = Object.fromEntries(parameters)) {
  const available = listSections(state.part);
  const grouped = available.filter(({ dataset }) => state.part && dataset.group === state.part);
  const candidates = [...grouped, ...available];
  const findByKey = (key) =>
    candidates.find(({ dataset }) => dataset.keys.split(" ").includes(key));
  return (
    candidates.find(({ dataset }) => dataset.title === (state.section ?? state.part)) ??
    Object.keys(state).map(findByKey).find(Boolean) ??
    candidates[0]
  );
}

/** Build the fragment of a `Link`. It keeps the other parameters, such as the selected gene. */
export function buildLink(changes) {
  const { title } = findSection({ part: getParameter("part"), ...changes }).dataset;
  return buildFragment({ ...changes, section: title });
}

/** Apply `changes`. With `replace`, no history entry is added. */
export function updateState(changes, { replace = false } = {}) {
  const fragment = buildFragment({ section: findSection().dataset.title, ...changes });
  parameters = new URLSearchParams(fragment.slice(1));
  if (replace) location.replace(location.href.split("#")[0] + fragment);
  else location.hash = fragment;
  onStateChange();
}

/** Call `listener` now and after every change of the state. */
export function subscribeToState(listener) {
  onStateChange = listener;
  addEventListener("hashchange", () => {
    const updated = new URLSearchParams(location.hash.slice(1));
    if (`${updated}` === `${parameters}`) return;
    parameters = updated;
    listener();
  });
  listener();
}

/** Build the current fragment with `changes` applied. An empty value removes its parameter. */
function buildFragment(changes) {
  const updated = new URLSearchParams(parameters);
  for (const [name, value] of Object.entries(changes)) {
    if (value) updated.set(name, value);
    else updated.delete(name);
  }
  return `#${updated}`;
}
