// The samples, genes and gene sets that all tests share, from hypotheses/experiment.py.
// Samples, genes and sets are passed around as indices.
import { loadData } from "../data.js";

const MAX_LEVEL = 255;
const experiments = new Map();

export async function loadExperiment(key) {
  const data = await loadData(key);
  if (!experiments.has(key)) experiments.set(key, new Experiment(data));
  return experiments.get(key);
}

class Experiment {
  #genesByName = null;

  /** A result of release 0.1 has no `members` and no `offsets`. */
  constructor(data) {
    Object.assign(this, data);
    for (const [index, each] of this.classes.entries())
      each.samples = [...this.samples.keys()].filter((sample) => this.classOf[sample] === index);
    // Classes count as ordinal if their names differ only in a number: Day0, Day4, Day8.
    const names = this.classes.map(({ name }) => name).filter(Boolean);
    const patterns = new Set(names.map((name) => name.replace(/\d+(\.\d+)?/, "#")));
    this.isOrdinal = names.length > 2 && patterns.size === 1;
  }

  getGeneName(gene) {
    return this.symbols[gene] ?? this.geneIds[gene];
  }

  /** Find genes by ID or symbol or, if none has that name, by a synonym. */
  findGenes(name) {
    return this.buildGeneIndex().get(normalizeGeneName(name)) ?? [];
  }

  /** Build the index that `findGenes` uses, once. */
  buildGeneIndex() {
    if (this.#genesByName) return this.#genesByName;
    const index = new Map();
    for (const [gene, id] of this.geneIds.entries()) {
      for (const name of [id, this.symbols[gene]].filter(Boolean).map(normalizeGeneName)) {
        if (!index.has(name)) index.set(name, [gene]);
        else if (index.get(name).at(-1) !== gene) index.get(name).push(gene);
      }
    }
    for (const [gene, names] of this.synonyms.entries())
      for (const name of names?.toLowerCase().split(" ") ?? [])
        if (!index.has(name)) index.set(name, [gene]);
    this.#genesByName = index;
    return index;
  }

  /** Dequantize a gene's log-scale values. The error is at most 1/510 of the gene's range. */
  getValues(gene) {
    const [minimum, count] = [this.lowest[gene], this.samples.length];
    const step = (this.highest[gene] - minimum) / MAX_LEVEL;
    const levels = this.levels.subarray(gene * count, (gene + 1) * count);
    return Array.from(levels, (level) => minimum + step * level);
  }

  getMembers(set) {
    return this.members?.subarray(this.offsets[set], this.offsets[set + 1]) ?? [];
  }

  /** Count how many of `genes` each set has. */
  countMembers(genes) {
    const counts = new Uint32Array(this.setNames.length);
    if (!this.members || !genes.length) return counts;
    const { members, offsets } = this;
    const isListed = new Uint8Array(this.geneIds.length);
    for (const gene of genes) isListed[gene] = 1;
    for (let set = 0; set < counts.length; set++)
      for (let i = offsets[set]; i < offsets[set + 1]; i++) counts[set] += isListed[members[i]];
    return counts;
  }
}

/** Ignore case and the version suffix of an Ensembl ID. */
function normalizeGeneName(name) {
  const key = name.toLowerCase();
  return key.startsWith("ens") && key.includes(".") ? key.replace(/\.\d+$/, "") : key;
}
