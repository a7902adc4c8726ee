// The table of a test's gene sets, and its search by name or by gene.
import { formatCount } from "../format.js";
import { splitQuery } from "../tables/data_table.js";
import { addExplorer } from "../tables/explorer.js";
import { describeNames } from "./genes.js";
import { renderSetDetail } from "./set_detail.js";

/** Add the view, and return a function that updates it from the URL. */
export function addSetView(parent, experiment, test) {
  const { setNames, setTitles, descriptions } = experiment;
  const createColumn = (header, texts, sets, isExtra) => {
    return { header, style: "text", cells: sets.map((set) => texts[set] ?? null), isExtra };
  };
  const columns = [
    createColumn("Gene set", setTitles, test.sets, false),
    ...test.setColumns,
    createColumn("Theme", setTitles, test.themes, true),
    createColumn("ID", setNames, test.sets, true),
  ];
  const topGenes = test.setColumns.find(({ name }) => name === "top_genes")?.cells ?? [];
  const texts = test.sets.map((set, row) =>
    `${setNames[set]} ${setTitles[set]} ${descriptions[set]} ${topGenes[row] ?? ""}`.toLowerCase(),
  );
  const options = {
    ...{ title: "Gene sets", noun: "sets", key: "set", filterHeader: "Verdict", columns },
    placeholder: "Name, ID, gene, or a list of genes",
    search: (query) => searchSets(experiment, test, texts, query),
    onFocus: () => experiment.buildGeneIndex(),
    getId: (row) => setNames[test.sets[row]],
  };
  return addExplorer(parent, options, (pane, row) => renderSetDetail(pane, experiment, test, row));
}

/** Match the sets whose text has every word, and then those that a list of genes or IDs selects. */
function searchSets(experiment, { sets }, texts, query) {
  const [words, allRows] = [splitQuery(query), [...sets.keys()]];
  const keys = words.map((word) => word.toLowerCase());
  const findNamedRows = (names) =>
    allRows.filter((row) => names.has(experiment.setNames[sets[row]].toLowerCase()));
  const exactRows = findNamedRows(new Set([query.toLowerCase()]));
  const textRows = allRows.filter((row) => keys.every((key) => texts[row].includes(key)));
  const rows = new Set([...exactRows, ...textRows]);
  // In a phrase that matches, a word such as "cell" or "set" is rarely meant as a gene.
  if (words.length > 1 && rows.size && !/[,;]/.test(query)) return { rows: [...rows] };
  for (const row of findNamedRows(new Set(keys))) rows.add(row);
  const genes = [...new Set(words.flatMap((word) => experiment.findGenes(word)))];
  if (!genes.length || !experiment.members) return { rows: [...rows] };
  const counts = experiment.countMembers(genes);
  const geneRows = allRows.filter((row) => counts[sets[row]]);
  for (const row of geneRows.sort((a, b) => counts[sets[b]] - counts[sets[a]])) rows.add(row);
  const count = formatCount(geneRows.length, "sets");
  const membership =
    genes.length > 1
      ? `These ${genes.length} genes are in ${count}; those with the most come first.`
      : `${experiment.getGeneName(genes[0])} is in ${count}.`;
  return { rows: [...rows], note: `${describeNames(experiment, words)} ${membership}`.trim() };
}
