// The home page: the analyses by the data that they need, and the recent jobs.

import { getJson } from "../api.js";
import { createDiv, createElement, showPage } from "../dom.js";
import { createJobTable, isListed } from "../job_list.js";

export const STRATIFIED_QUESTION = "Which cell types respond to my condition?";
// By what the user has: each analysis's kind and, if its own does not fit, a question and summary.
const STARTING_POINTS = {
  "I have an expression matrix of samples": [["study"], ["qc"], ["training"], ["classification"]],
  "I have single cells, or another table of clustered items": [
    ["assessment"],
    ["comparison"],
    [
      "study?stratified",
      STRATIFIED_QUESTION,
      "Sums the cells of each sample and type, then tests genes, gene sets and proportions",
    ],
  ],
  "I have only a table or a list of genes": [["enrichment"]],
};

function createKindCard(app, [path, question, summary]) {
  const form = app.findForm(path.split("?")[0]);
  return createElement(
    "a",
    { class: "card kind", href: `/new/${path}` },
    createElement("span", { class: "eyebrow" }, form.title),
    createElement("strong", {}, question ?? form.question),
    createElement("span", { class: "help" }, summary ?? form.summary),
  );
}

function renderStartingPoints(app) {
  const listedPaths = Object.values(STARTING_POINTS)
    .flat()
    .map(([path]) => path);
  const others = app.forms.flatMap(({ kind }) => (listedPaths.includes(kind) ? [] : [[kind]]));
  return Object.entries({ ...STARTING_POINTS, "Specialized analyses": others }).map(
    ([title, cards]) => [
      createElement("h2", {}, title),
      createDiv(
        "kinds",
        cards.map((card) => createKindCard(app, card)),
      ),
    ],
  );
}

export async function showHome(app) {
  const recentJobs = (await getJson("/v1/jobs?limit=5")).jobs.filter(isListed);
  const link = createElement("a", { href: "/new/study?example" }, "try the simulated example");
  showPage(
    "New analysis",
    createElement("h1", {}, "What do you want to know?"),
    createElement(
      "p",
      { class: "lead" },
      "Choose a question and drop in your files, or ",
      link,
      ".",
    ),
    renderStartingPoints(app),
    recentJobs.length > 0 && [
      createElement("h2", {}, "Recent jobs"),
      createJobTable(app, recentJobs),
    ],
  );
}
