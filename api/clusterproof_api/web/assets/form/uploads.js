// Uploads dropped or selected files. Each file is represented as a `[relative path, File]` pair.

import { callApi, sendFiles } from "../api.js";

async function listFilesRecursively(entry, directory = "") {
  const path = directory + entry.name;
  if (entry.isFile) {
    return [[path, await new Promise((resolve, reject) => entry.file(resolve, reject))]];
  }
  const [reader, files] = [entry.createReader(), []];
  for (;;) {
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return files;
    for (const child of entries) files.push(...(await listFilesRecursively(child, `${path}/`)));
  }
}

export function listSelectedFiles(fileList) {
  return [...fileList].map((file) => [file.webkitRelativePath || file.name, file]);
}

export async function listDroppedFiles(transfer) {
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  if (!entries.some((entry) => entry.isDirectory)) return listSelectedFiles(transfer.files);
  return (await Promise.all(entries.map((entry) => listFilesRecursively(entry)))).flat();
}

/** Returns one group per top-level file or directory, or a single group unless `isList`. */
export function groupFiles(files, isList) {
  const groups = new Map();
  for (const entry of files) {
    const [root] = entry[0].split("/");
    if (!groups.has(root)) groups.set(root, []);
    groups.get(root).push(entry);
  }
  if (!isList && groups.size > 1) return [{ name: `${files.length} files`, files }];
  const stripRoot = ([path, file]) => [path.slice(path.indexOf("/") + 1), file];
  return [...groups].map(([name, members]) => ({
    name,
    files: members.map(stripRoot),
    isSingleFile: members[0][0] === name,
  }));
}

/** Stores a single file unchanged, or a directory's count files as a zip. Returns the record. */
export async function uploadGroup({ name, files, isSingleFile }, onProgress, signal) {
  if (isSingleFile) return sendFiles("/v1/files", files, onProgress, signal);
  const query = new URLSearchParams({ name });
  const paths = files.map(([path]) => path);
  const countPaths = new Set(await callApi("POST", `/web/folders/wanted?${query}`, paths));
  signal.throwIfAborted();
  const countFiles = files.filter(([path]) => countPaths.has(path));
  return sendFiles(`/web/folders?${query}`, countFiles, onProgress, signal);
}
