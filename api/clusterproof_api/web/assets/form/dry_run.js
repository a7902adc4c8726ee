// Renders a dry run's result as a summary of the parsed input.

import { describeDesign } from "../design.js";
import { createDiv, createElement } from "../dom.js";
import {
  capitalize,
  formatClassSizes,
  formatCount,
  formatNames,
  formatNumber,
  formatPercent,
} from "../format.js";
import { replaceOptionNames } from "./field_errors.js";
import { toArray } from "./form_state.js";

const SCALE_LABELS = { counts: "Raw counts", linear: "Linear, not logged", log: "Log scale" };

function renderCollection(collection, choices) {
  const { name, sets, genes, genes_found, share_found } = collection;
  const label = choices.find((choice) => choice.value === name)?.label ?? name;
  const mapping = collection.through_orthologues ? ", through orthologues" : "";
  const geneCounts = `${formatNumber(genes_found)} of ${formatNumber(genes)}`;
  return createElement(
    "div",
    {},
    `${label}: ${formatPercent(share_found)} of its genes found`,
    createElement("meter", { value: share_found, "aria-hidden": "true" }),
    createDiv("help", `${geneCounts}${mapping}; ${formatCount(sets, "set")}`),
  );
}

function formatDataset([name, dataset]) {
  const clusters = formatCount(dataset.clusters, dataset.clustered ? "found cluster" : "label");
  return `${name} (${formatCount(dataset.items, "item")}, ${clusters})`;
}

/** Formats the range of a continuous trait, given the sample count of each of its values. */
function formatTraitRange(sizes) {
  const values = Object.keys(sizes).map(Number.parseFloat).filter(Number.isFinite);
  return `${Math.min(...values)} to ${Math.max(...values)}, in ${formatCount(values.length, "value")}`;
}

/** `clustered` lists the datasets without labels or, for a single dataset, is a boolean. */
function formatClustering(clustered) {
  if (clustered === true) return "To be found";
  if (clustered?.length) return `To be found in ${formatNames(clustered.map(capitalize))}`;
  return clustered !== undefined && "As labelled";
}

function formatGeneColumns({ table, ...columnByRole }) {
  return `${Object.values(columnByRole).filter(Boolean).join(", ")} of ${table}`;
}

function formatItemCounts(items) {
  if (typeof items === "number") return formatNumber(items);
  return `${formatNumber(items.a)} in A, and ${formatNumber(items.b)} in B`;
}

/** Returns the summary's entries by label. Entries that do not apply to the job are falsy. */
function buildEntries({ decisions, inputs }, state) {
  const { samples_per_class: sizes, items, genes, genes_found, as_expression } = decisions;
  const { log_base: logBase, normalisation } = decisions;
  const sampleCount = sizes ? Object.values(sizes).reduce((a, b) => a + b, 0) : decisions.samples;
  const isContinuous = toArray(state.values.continuous).includes(decisions.by);
  const choices = state.fields.flatMap((field) => field.choices);
  const datasets = Object.entries(decisions.datasets ?? {}).map(formatDataset);
  const droppedCount = Object.entries(decisions)
    .filter(([name]) => name.startsWith("features_only_in_"))
    .flatMap(([, features]) => features).length;
  const subtables = inputs
    .filter((input) => input.worksheet || (input.layer ?? "X") !== "X")
    .map((input) => `“${input.worksheet ?? input.layer}” of ${input.name}`);
  return {
    Datasets: datasets.join("; "),
    Items: items && formatItemCounts(items),
    Samples: sampleCount && formatNumber(sampleCount),
    Design: capitalize(describeDesign(state.form, state.values, decisions)),
    Classes: sizes && !isContinuous && formatClassSizes(sizes),
    Range: sizes && isContinuous && formatTraitRange(sizes),
    Model: decisions.design?.formula,
    Tests: decisions.design && formatNames(decisions.design.tests, 6),
    Scale: SCALE_LABELS[decisions.values],
    "Log base": logBase && `${logBase.base} (${logBase.source})`,
    "Ct values": decisions.ct_values && "Reversed",
    Normalisation: normalisation?.method && `${normalisation.method} (${normalisation.reason})`,
    "Transcript lengths": decisions.lengths_corrected && "Corrected",
    "Missing values": decisions.missing_values && formatPercent(decisions.missing_values.fraction),
    Organism: decisions.organism && capitalize(decisions.organism),
    Genes: genes && `${formatCount(genes.rows, "row")}; IDs: ${genes.id_type ?? "other"}`,
    Classifier: genes_found !== undefined && `${formatNumber(genes_found)} of its genes found`,
    "Gene sets": decisions.collections?.map((collection) => renderCollection(collection, choices)),
    Data: as_expression !== undefined && (as_expression ? "Gene expression" : "Other features"),
    Clusters: formatClustering(decisions.clustered),
    Columns: decisions.gene_columns?.map(formatGeneColumns).join("; "),
    "Not in both": droppedCount && `${formatCount(droppedCount, "feature")}, left out`,
    "Taken from": formatNames(subtables),
  };
}

export function renderDryRun(result, state) {
  const entries = Object.entries(buildEntries(result, state)).filter(([, value]) => value);
  const definitions = entries.map(([label, value]) => [
    createElement("dt", {}, label),
    createElement("dd", {}, value),
  ]);
  const warnings = result.warnings.map((text) =>
    createElement("li", {}, replaceOptionNames(text, state)),
  );
  const warningList = createElement(
    "ul",
    { class: "warnings", "aria-label": "Warnings" },
    warnings,
  );
  return [createElement("dl", {}, definitions), warnings.length > 0 && warningList];
}
