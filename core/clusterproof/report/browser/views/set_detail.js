// The selected gene set: its verdict, its genes, and on request its other statistics.
import { addFigure } from "../charts/figure.js";
import { addElement, addFields } from "../dom.js";
import { formatCell, formatCount, formatList } from "../format.js";
import { DataTable } from "../tables/data_table.js";
import { buildGeneHeatmap, buildPlaneChart } from "./charts.js";
import { invertOrder } from "./genes.js";
import { findMisplacedSamples, projectSamples } from "./projection.js";

const GENES_PER_PAGE = 10;
const VERDICT_TEXTS = {
  significant: "Significant: its genes change more than other genes do",
  "not significant": "Not significant: its genes are not shown to change more than other genes do",
  segregates: "It splits the samples by class",
  "does not segregate": "It does not split the samples by class beyond chance",
};

/** Render the set in `row` of the table of `test`. */
export function renderSetDetail(pane, experiment, test, row) {
  const set = test.sets[row];
  const [name, title] = [experiment.setNames[set], experiment.setTitles[set]];
  const getText = (columnName) => {
    const column = test.setColumns.find((each) => each.name === columnName);
    return column ? formatCell(column, row) : "";
  };
  addElement(pane, "h3", {}, title);
  const about = [name !== title && name, experiment.descriptions[set]].filter(Boolean).join(" · ");
  addElement(pane, "p", { class: "caption" }, about);
  const verdict = VERDICT_TEXTS[getText("verdict")];
  const evidence = [getText("direction"), `FDR ${getText("q_primary")}`].filter(Boolean).join(", ");
  const text = verdict ? `${verdict} (${evidence}).` : `Not tested: ${getText("reason")}.`;
  addElement(pane, "p", { class: "verdict" }, text);

  const details = addElement(pane, "details");
  addElement(details, "summary", {}, "Other statistics");
  const extraColumns = test.setColumns.filter((each) => each.isExtra && each.name !== "reason");
  const fields = extraColumns.map((column) => [column.header, formatCell(column, row)]);
  addFields(details, [["Theme", experiment.setTitles[test.themes[row]]], ...fields]);
  if (getText("v_score")) {
    const addPlot = () => addSegregation(details, experiment, test, row);
    details.addEventListener("toggle", addPlot, { once: true });
  }
  if (experiment.members) addGenes(pane, experiment, test, set);
  else addElement(pane, "p", {}, "This result is from a release that kept no set's genes.");
}

/** Add the table of the set's genes, and a heatmap of the rows that it shows. */
function addGenes(pane, experiment, test, set) {
  test.rowOf ??= invertOrder(test.genes);
  const memberRows = Array.from(experiment.getMembers(set), (gene) => test.rowOf[gene]);
  const pValues = test.geneColumns.find(({ name }) => name === "p_value")?.cells ?? [];
  const rows = memberRows.filter((row) => Number.isFinite(pValues[row]));
  const untestedCount = memberRows.length - rows.length;
  const genes = rows.sort((a, b) => a - b).map((row) => test.genes[row]);
  if (!genes.length) return;
  const cells = genes.map((gene) => experiment.getGeneName(gene));
  const links = genes.map((gene) => ({ gene: experiment.geneIds[gene] }));
  const statistics = test.geneColumns
    .filter(({ isExtra, style }) => !isExtra && style !== "text")
    .map((column) => ({ ...column, cells: rows.map((row) => column.cells[row]) }));
  const terms = genes.map(
    (gene) => `${experiment.geneIds[gene]} ${experiment.synonyms[gene] ?? ""}`,
  );
  const title = experiment.setTitles[set];
  const renderHeatmap = () => {
    const shownGenes = table.pageRows.map((row) => genes[row]);
    container.replaceChildren();
    if (!shownGenes.length) return;
    const chart = buildGeneHeatmap(experiment, shownGenes, test.roles);
    const caption =
      "The genes on show in the table below, each scaled to a mean of 0 and an SD of 1.";
    addFigure(container, { name: `${title} genes`, title: `Genes of ${title}`, caption, chart });
  };
  const container = addElement(pane, "div");
  const table = new DataTable(pane, {
    ...{ title: "Its genes", noun: "genes", exportName: title, pageSize: GENES_PER_PAGE },
    columns: [
      { header: "Gene", style: "text", cells, links },
      ...statistics,
      { style: "terms", cells: terms },
    ],
    caption:
      untestedCount && `${formatCount(untestedCount, "genes")} of the set could not be tested.`,
    onChange: renderHeatmap,
  });
  table.filterRows();
  renderHeatmap();
}

/** Add how the set alone splits the samples, and their positions along and off its axis. */
function addSegregation(parent, experiment, test, row) {
  const set = test.sets[row];
  const misplaced = findMisplacedSamples(test, row);
  const names = formatList(misplaced.map((sample) => experiment.samples[sample]));
  const split = misplaced.length
    ? `Clustered on this set alone, the other class gets ${formatCount(misplaced.length, "samples")}: ${names}.`
    : "Clustered on this set alone, every tested sample falls with its own class.";
  const caveat = test.hasTooFewSamples ? " There are too few samples to test that split." : "";
  addElement(parent, "p", { class: "misplaced" }, split + caveat);
  const projection = test.planes
    ? test.planes.find(([name]) => name === experiment.setNames[set])?.[1]
    : projectSamples(experiment, set, test.roles);
  if (!projection) return;
  const title = `Samples on the axis of ${experiment.setTitles[set]}`;
  const caption = "The axis is fitted to these samples, so even noise can seem to split them.";
  const chart = buildPlaneChart(experiment, projection, test.classLabels, misplaced);
  addFigure(parent, { name: title, title, caption, chart });
}
