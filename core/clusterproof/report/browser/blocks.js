// The blocks of content.py: figures, tables with details, and views.
import { addFigure } from "./charts/figure.js";
import { loadData } from "./data.js";
import { addElement } from "./dom.js";
import { addExplorer } from "./tables/explorer.js";
import { DataTable } from "./tables/data_table.js";
import { loadExperiment } from "./views/experiment.js";
import { addGeneView } from "./views/genes.js";
import { addSetView } from "./views/sets.js";

const VIEWS = { gene: addGeneView, set: addSetView };

/** Add `block`. If it depends on the URL, return (a promise of) a function that updates it. */
export function addBlock(parent, block) {
  if (block.type === "figure") addFigure(parent, block);
  else if (block.type === "view") return addView(parent, block);
  else if (!block.details) new DataTable(parent, block).filterRows();
  else return addExplorer(parent, block, (pane, row) => renderDetail(pane, block.details[row]));
}

async function addView(parent, { name, experimentKey, testKey }) {
  const root = addElement(parent, "div", { class: "wide" });
  const [experiment, test] = await Promise.all([loadExperiment(experimentKey), loadData(testKey)]);
  return VIEWS[name](root, experiment, test);
}

function renderDetail(pane, { title, findings, blocks }) {
  addElement(pane, "h3", {}, title);
  addElement(pane, "p", { class: "findings" }, findings.join(" "));
  for (const block of blocks) addBlock(pane, block);
}
