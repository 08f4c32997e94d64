// Reads the columns that evalkit/render/packing.py writes.
function decodeBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const letters = atob(text);
  return new Uint8Array(letters.length).map((_, i) => letters.charCodeAt(i));
}

function unpackIntegers({ length, low, bits, data }) {
  const bytes = decodeBase64(data);
  const values = new Float64Array(length);
  for (let i = 0, at = 0; i < length; i++) {
    let value = low;
    // Multiplying, since JavaScript shifts only 32 bits.
    for (let left = bits, scale = 1; left > 0;) {
      const taken = Math.min(8 - (at & 7), left);
      value += ((bytes[at >> 3] >> (at & 7)) & ((1 << taken) - 1)) * scale;
      scale *= 1 << taken;
      at += taken;
      left -= taken;
    }
    values[i] = value;
  }
  return values;
}

function unpack(column = []) {
  if (Array.isArray(column)) return column;
  if (!column.floats) return unpackIntegers(column);
  const { buffer } = decodeBase64(column.data);
  return column.floats === 32 ? new Float32Array(buffer) : new Float64Array(buffer);
}

function unpackKeys({ steps, mask }) {
  const keys = [];
  if (mask) unpackIntegers(mask).forEach((isMember, key) => isMember && keys.push(key));
  else for (const step of unpackIntegers(steps)) keys.push((keys.at(-1) ?? 0) + step);
  return keys;
}
