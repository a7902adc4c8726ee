// Decode the data that embedding.py puts in <script> elements.

const ARRAY_TYPES = {
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  float32: Float32Array,
};
const NEWLINE = 10;
const cache = new Map();

/** Load the data of a section's index or of a key of `Page.shared_data`, once. */
export function loadData(key) {
  if (!cache.has(key)) cache.set(key, deserializeData(document.getElementById(`data-${key}`)));
  return cache.get(key);
}

async function deserializeData(element) {
  const characters = atob(element.textContent);
  const bytes = new Uint8Array(characters.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = characters.charCodeAt(index);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
  const buffer = await new Response(stream).arrayBuffer();
  let offset = new Uint8Array(buffer).indexOf(NEWLINE) + 1;
  const { values, arrays } = JSON.parse(new TextDecoder().decode(buffer.slice(0, offset)));
  for (const [name, type, byteCount] of arrays) {
    values[name] = new ARRAY_TYPES[type](buffer.slice(offset, offset + byteCount));
    offset += byteCount;
  }
  return values;
}
