// Downloading a table. Text that a spreadsheet would run is escaped as in evalkit/runs/spreadsheet.py.
const FORMULA = /^'*(?:[\t\r\n]|\s*[=+\-@])/;
const NEGATIVE_NUMBER = /^-[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?$/;

function csvCell(value) {
  if (typeof value === "number") return Number.isNaN(value) ? "" : String(value);
  const text = value ?? "";
  const safe = FORMULA.test(text) && !NEGATIVE_NUMBER.test(text) ? `'${text}` : text;
  return `"${safe.replaceAll('"', '""')}"`;
}

function downloadCsv(name, [headings, ...lines]) {
  const heading = (text) => (/^\w+$/.test(text) ? text : csvCell(text));
  const rows = [headings.map(heading), ...lines.map((line) => line.map(csvCell))];
  // The byte order mark tells Excel that the file is UTF-8.
  const file = new Blob(["\ufeff", rows.map((row) => `${row.join(",")}\n`).join("")], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: name }).click();
}
