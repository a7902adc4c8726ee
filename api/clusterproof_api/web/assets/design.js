// States an experiment's design in words, from the values of a request.

import { toArray } from "./form/form_state.js";

const quoteNames = (names) =>
  toArray(names)
    .map((name) => `“${name}”`)
    .join(", ");

/** Returns "" for a kind that has no design. A result's `decisions` have the inferred columns. */
export function describeDesign(form, values, decisions = {}) {
  if (!form?.fields.some((field) => field.name === "block")) return "";
  const { design, second_factor, time, block, covariates, stratify_by } = values;
  const by = values.by ?? (design || time ? undefined : decisions.by);
  const subjectColumn = values.replicate_of ?? decisions.subjects?.column;
  const isContinuous = toArray(values.continuous).includes(by);
  return [
    design,
    by && `${isContinuous ? "trend in" : "classes by"} ${quoteNames(by)}`,
    second_factor && `crossed with ${quoteNames(second_factor)}`,
    time && `over ${quoteNames(time)}`,
    block ? `paired or batched by ${quoteNames(block)}` : !design && "no pairs or batches",
    toArray(covariates).length > 0 && `adjusted for ${quoteNames(covariates)}`,
    subjectColumn && `subjects by ${quoteNames(subjectColumn)}`,
    stratify_by && `separately for each ${quoteNames(stratify_by)}`,
  ]
    .filter(Boolean)
    .join("; ");
}
