// HTTP client for the service.

// The session cookie also reaches the host's other ports, so it is valid only with a secret from
// localStorage. That storage is private to this origin, and shared by its tabs.
const SECRET_STORAGE_KEY = "session-secret";
const SECRET_HEADER = "X-Session-Secret";
const NETWORK_ERROR = "The service is unreachable. Check your connection and try again.";
const TOO_LARGE_ERROR = "The request exceeds the service's size limit.";

export class ApiError extends Error {
  /** `status` is the HTTP status, or 0 if no response was received. */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  get isRetryable() {
    return [0, 502, 503, 504].includes(this.status);
  }
}

const getSecret = () => localStorage.getItem(SECRET_STORAGE_KEY) ?? "";

function parseError(status, text) {
  if (status === 401) dispatchEvent(new Event("signed-out"));
  try {
    return new ApiError(status, JSON.parse(text).detail);
  } catch {
    // The body is not a problem document, so a proxy probably generated it.
    return new ApiError(status, status === 413 ? TOO_LARGE_ERROR : NETWORK_ERROR);
  }
}

async function sendRequest(method, path, body, headers) {
  const response = await fetch(path, {
    method,
    headers: {
      [SECRET_HEADER]: getSecret(),
      ...(body && { "Content-Type": "application/json" }),
      ...headers,
    },
    body: body && JSON.stringify(body),
  }).catch(() => {
    throw new ApiError(0, NETWORK_ERROR);
  });
  if (!response.ok) throw parseError(response.status, await response.text());
  return response;
}

/** Sends `body` as JSON and returns the parsed response, or null for status 204. */
export async function callApi(method, path, body, headers) {
  const response = await sendRequest(method, path, body, headers);
  return response.status === 204 ? null : response.json();
}

export const getJson = (path, headers) => callApi("GET", path, undefined, headers);

export async function createSession(key) {
  const headers = { Authorization: `Bearer ${key}` };
  const { secret } = await callApi("POST", "/web/session", undefined, headers);
  localStorage.setItem(SECRET_STORAGE_KEY, secret);
}

export async function deleteSession() {
  await callApi("DELETE", "/web/session");
  localStorage.removeItem(SECRET_STORAGE_KEY);
}

/** Returns signed URLs by path, for links and frames, which cannot send the session's secret. */
export const signUrls = (paths) => callWithRetry(() => callApi("POST", "/web/session/urls", paths));

export const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

/** Calls `operation` every 2 s for as long as it fails with a retryable error. */
export async function callWithRetry(operation, onRetry = () => {}) {
  for (;;) {
    try {
      return await operation();
    } catch (error) {
      if (!error.isRetryable) throw error;
      onRetry(error);
      await sleep(2);
    }
  }
}

export const hasEnded = (job) => !["queued", "running"].includes(job.status);

/** Returns the job when it ends, or its current state after 1 s. */
export const pollJob = (id) => getJson(`/v1/jobs/${id}`, { Prefer: "wait=1" });

/** Resolves when the artifact exists. Reports and workbooks are rendered on their first request. */
export async function waitForArtifact(path) {
  const response = await callWithRetry(() => sendRequest("GET", path));
  await response.body.cancel();
}

/** Uploads `[name, File]` pairs by XMLHttpRequest, because fetch reports no upload progress. */
export function sendFiles(path, files, onProgress, signal) {
  const body = new FormData();
  for (const [name, file] of files) body.append("file", file, name);
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", path);
    request.setRequestHeader(SECRET_HEADER, getSecret());
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onloadend = () => {
      if (request.status === 201) resolve(JSON.parse(request.responseText));
      else reject(parseError(request.status, request.responseText));
    };
    signal.addEventListener("abort", () => request.abort());
    request.send(body);
  });
}
