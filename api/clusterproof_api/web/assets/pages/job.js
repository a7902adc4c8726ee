// The page of one job: its progress, then its results or its error.

import { callApi, callWithRetry, getJson, hasEnded, pollJob } from "../api.js";
import {
  confirmDeletion,
  createAlert,
  createButton,
  createDiv,
  createHandler,
  createElement,
  createLinkButton,
  setChildren,
  showPage,
} from "../dom.js";
import { describeDesign } from "../design.js";
import { capitalize, formatTime } from "../format.js";
import { createStatusBadge, formatKind, formatMetadata, formatTitle } from "../job_list.js";
import { createDownloadButtons, renderResults } from "../results.js";

const DELETE_WARNING = "Its results are deleted for good. Its uploads stay, under Files.";

async function renderOutcome(job, title) {
  if (job.status === "succeeded") return renderResults(job, title);
  if (job.status === "canceled")
    return createElement("p", { class: "card" }, "This job was canceled.");
  const remedy =
    job.error.type === "bad_input"
      ? "Choose “Run again with changes” to correct the input. Your files and options are kept."
      : `Run the job again. If it fails again, report job ID ${job.id} to the service's operator.`;
  return createDiv("card", createAlert(job.error.detail), createElement("p", {}, remedy));
}

export async function showJob(app, id) {
  let job = await getJson(`/v1/jobs/${id}`);
  let isDeleted = false;
  const [title, alert] = [formatTitle(app, job), createAlert()];
  const [status, downloads] = [
    createElement("span", { role: "status" }),
    createElement("span", { class: "actions" }),
  ];
  const [stage, progressBar] = [
    createElement("strong"),
    createElement("progress", { "aria-label": "Progress" }),
  ];

  async function deleteJob() {
    if (!(await confirmDeletion(`Delete “${title}”?`, DELETE_WARNING))) return;
    isDeleted = true;
    await callApi("DELETE", `/v1/jobs/${id}`).catch((error) => {
      isDeleted = false;
      throw error;
    });
    location.replace("/jobs");
  }

  const cancelJob = () => callApi("POST", `/v1/jobs/${id}/cancel`);
  const progressCard = createDiv(
    "card progress",
    stage,
    progressBar,
    createElement(
      "p",
      { class: "help" },
      "You can leave this page. The job goes on, and is under Jobs.",
    ),
    createButton("Cancel job", createHandler(alert, cancelJob)),
  );
  const details = [formatKind(app, job), formatTime(job.created_at), formatMetadata(job)];
  const subtitle = createElement(
    "p",
    { class: "help" },
    status,
    " ",
    details.filter(Boolean).join(" · "),
  );
  const actions = createDiv(
    "actions",
    downloads,
    createLinkButton("Run again with changes", `/new/${job.kind}?from=${id}`),
    createButton("Delete", createHandler(alert, deleteJob)),
  );
  const design = createElement("p", { class: "help" });
  // The operator can open any job, but only its owner can read the request.
  const pendingRequest = getJson(`/v1/jobs/${id}/request`).catch(() => null);
  async function showDesign(decisions) {
    const request = await pendingRequest;
    const text = request && describeDesign(app.findForm(job.kind), request, decisions);
    setChildren(design, text && `Design: ${text}`);
  }
  showDesign();
  const header = createDiv(
    "page-header",
    createElement("div", {}, createElement("h1", {}, title), subtitle, design),
    actions,
  );
  const body = createElement("div", {}, progressCard);
  showPage(title, header, alert, body);

  const showRetry = (error) => setChildren(stage, error.message);
  while (!hasEnded(job)) {
    setChildren(status, createStatusBadge(job));
    const defaultStage = job.status === "queued" ? "waiting for its turn" : "reading the input";
    setChildren(stage, capitalize(job.stage ?? defaultStage));
    if (job.progress) progressBar.value = job.progress;
    try {
      job = await callWithRetry(() => pollJob(id), showRetry);
    } catch (error) {
      if (isDeleted) return;
      throw error;
    }
  }
  setChildren(status, createStatusBadge(job));
  if (job.status === "succeeded") setChildren(downloads, createDownloadButtons(job, title, alert));
  setChildren(body, await renderOutcome(job, title));
  if (job.status === "succeeded" && design.textContent) {
    await showDesign((await getJson(`/v1/jobs/${id}/artifacts/result.json`)).decisions);
  }
}
