// The entry point: shows the section that the URL names, and builds its blocks on first use.
import { addBlock } from "./blocks.js";
import { copyText } from "./clipboard.js";
import { loadData } from "./data.js";
import {
  buildLink,
  findSection,
  getParameter,
  listSections,
  sections,
  subscribeToState,
  updateState,
} from "./navigation.js";

const tabs = [...document.querySelectorAll("nav a")];
const groupSelect = document.querySelector("nav select");
// For each section that was shown, a promise of the functions that update it from the URL.
const updaters = new Map();

async function buildSection(section) {
  const root = section.querySelector(".blocks");
  if (!root) return [];
  try {
    const { blocks } = await loadData(sections.indexOf(section));
    const results = await Promise.all(blocks.map((block) => addBlock(root, block)));
    return results.filter(Boolean);
  } catch (error) {
    root.textContent = "This browser cannot show the figures. They need one from 2023 or later.";
    throw error;
  }
}

function renderNavigation(current) {
  const available = listSections(getParameter("part"));
  const grouped = available.filter(({ dataset }) => dataset.group);
  if (groupSelect) groupSelect.value = grouped[0].dataset.group;
  for (const [index, section] of sections.entries()) {
    section.hidden = section !== current;
    tabs[index].hidden = !available.includes(section);
    if (tabs[index].hidden) continue;
    const { title, group } = section.dataset;
    const isAmbiguous = grouped.some(({ dataset }) => dataset.title === title);
    tabs[index].href = buildLink({ section: title, ...(isAmbiguous && { part: group }) });
    tabs[index].setAttribute("aria-current", section === current);
  }
}

async function renderState() {
  const section = findSection();
  const isNewSection = section.hidden;
  renderNavigation(section);
  if (isNewSection) {
    tabs[sections.indexOf(section)].scrollIntoView({ block: "nearest", inline: "nearest" });
    scrollTo(0, 0);
  }
  if (!updaters.has(section)) updaters.set(section, buildSection(section));
  for (const update of await updaters.get(section)) update();
  section.querySelector(".blocks")?.removeAttribute("aria-busy");
}

groupSelect?.addEventListener("change", () => {
  const { title, group } = findSection().dataset;
  const changes = { part: groupSelect.value, ...(group && { section: title }) };
  updateState({ ...changes, section: findSection(changes).dataset.title });
});
document.querySelector("#print").addEventListener("click", () => print());
document.querySelector("#copy").addEventListener("click", () => {
  copyText(document.querySelector("#citable"), document.querySelector("#copied"));
});
subscribeToState(renderState);
