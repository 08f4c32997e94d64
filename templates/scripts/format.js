// Figures as text, by the rules of evalkit/formatting.py. A test holds the two to the same results.
const decimalFormats = [];

function withDecimals(value, digits) {
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven" };
  // Intl would round the shortest spelling of the number, and Python rounds its exact value.
  return (decimalFormats[digits] ??= new Intl.NumberFormat("en-US", options)).format(value.toFixed(40));
}

// Rounding never claims none or all of `whole`.
function fixed(value, digits, most = 8, whole = 1) {
  const isBetween = value / whole > 1e-9 && value / whole < 1 - 1e-9;
  for (; isBetween && [0, whole].includes(Number(value.toFixed(digits))); digits++) {
    if (digits < most) continue;
    const step = 10 ** -digits;
    return value < whole / 2 ? `<${step.toFixed(digits)}` : `>${(whole - step).toFixed(digits)}`;
  }
  return withDecimals(value, digits);
}

const percent = (share) => `${fixed(100 * share, 1, 2, 100)}%`;
const magnitude = (value) => Math.floor(Math.log10(Math.abs(value)));

function number(value, digits = 4) {
  if (!Number.isFinite(value)) return "n/a";
  if (!value) return "0";
  if (Math.abs(value) < 1e-6 || Math.abs(value) >= 1e12) {
    return value.toExponential(digits - 1).replace(/(?<=e[+-])\d$/, "0$&");
  }
  return fixed(value, Math.max(digits - 1 - magnitude(value), 0));
}

// With the digits needed to tell the value from another that is `gap` away.
function precise(value, gap) {
  const needed = value && gap ? magnitude(value) - magnitude(gap) + 2 : 0;
  return number(value, Math.min(Math.max(4, needed), 12));
}
