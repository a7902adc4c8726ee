// The table of a test's genes, and the selected gene's values by class.
import { addFigure } from "../charts/figure.js";
import { addElement, addFields } from "../dom.js";
import { formatCell, formatCount, formatList } from "../format.js";
import { buildLink } from "../navigation.js";
import { splitQuery } from "../tables/data_table.js";
import { addExplorer } from "../tables/explorer.js";
import { buildStripChart } from "./charts.js";

/** Add the view, and return a function that updates it from the URL. */
export function addGeneView(parent, experiment, test) {
  const genes = Array.from(test.genes);
  const names = genes.map((gene) => experiment.getGeneName(gene));
  const ids = genes.map((gene) => experiment.geneIds[gene]);
  const idColumn = { header: "ID", style: "text", cells: ids, isExtra: true };
  const columns = [{ header: "Gene", style: "text", cells: names }, ...test.geneColumns];
  if (experiment.symbols.some(Boolean)) columns.push(idColumn);
  const rowOf = invertOrder(genes);
  const findRows = (name) =>
    experiment
      .findGenes(name)
      .map((gene) => rowOf[gene])
      .sort((a, b) => a - b);

  let texts = null;
  const search = (query) => {
    const words = findRows(query).length ? [query] : splitQuery(query);
    const rows = new Set(words.flatMap(findRows));
    if (words.length === 1) {
      texts ??= names.map((name, row) => `${name} ${ids[row]}`.toLowerCase());
      const part = words[0].toLowerCase();
      for (let row = 0; row < texts.length; row++) if (texts[row].includes(part)) rows.add(row);
    }
    const isPartial = words.length === 1 && rows.size > 0 && !findRows(words[0]).length;
    return { rows: [...rows], note: isPartial ? "" : describeNames(experiment, words) };
  };
  const options = {
    ...{ title: "Genes", noun: "genes", key: "gene", filterHeader: "Result", columns, search },
    placeholder: "Symbol, former symbol, ID, or a list of them",
    onFocus: () => experiment.buildGeneIndex(),
    getId: (row) => ids[row],
    findRow: (name) => findRows(name)[0],
  };
  return addExplorer(parent, options, (pane, row) => {
    addElement(pane, "h3", {}, names[row]);
    const fields = columns.slice(1).map((column) => [column.header, formatCell(column, row)]);
    addFields(pane, fields);
    addMembership(pane, experiment, genes[row]);
    const chart = buildStripChart(experiment, experiment.getValues(genes[row]), experiment.unit);
    const [title, caption] = [`${names[row]} by class`, "Each dot is a sample. Bars are medians."];
    addFigure(pane, { name: title, title, caption, chart });
  });
}

/** Return the position of each index in `order`. */
export function invertOrder(order) {
  const positions = new Uint32Array(order.length);
  for (let position = 0; position < order.length; position++) positions[order[position]] = position;
  return positions;
}

/** Say which of `names` are synonyms, and which match no gene. */
export function describeNames(experiment, names) {
  const unknown = names.filter((name) => !experiment.findGenes(name).length);
  const synonyms = names.flatMap((name) => {
    const [gene] = experiment.findGenes(name);
    const current = gene === undefined ? name : experiment.getGeneName(gene);
    return current.toLowerCase() === name.toLowerCase() ? [] : `${name} is ${current}`;
  });
  const sentences = [
    synonyms.length && `${formatList(synonyms)}.`,
    unknown.length && `No match for ${formatList(unknown)}.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

function addMembership(pane, experiment, gene) {
  if (!experiment.members) return;
  const count = experiment.countMembers([gene]).reduce((sum, each) => sum + each, 0);
  const paragraph = addElement(pane, "p", {}, count ? "It is in " : "It is in no gene set");
  const href = buildLink({ set: "", sets: experiment.getGeneName(gene) });
  if (count) addElement(paragraph, "a", { href }, formatCount(count, "gene sets"));
  paragraph.append(".");
}
