// The comparison's gallery: rows whose prediction changed, each with what the base predicted.
import "./links.js";

for (const [name, column] of Object.entries(page.changes)) table[name] = unpack(column);
if (hasSets) page.table.sets.base = page.baseSets;
LABEL_COLUMNS.base = "Base predicted";

function baseNote(key) {
  const error = hasClasses ? undefined : `error ${number(Math.abs(table.base[key] - table.true[key]))}`;
  const figure = error ?? scoreText(table.baseConfidence?.[key]);
  return [isolate(labelText("base", key)), figure ? ` (${figure})` : ""];
}

decorators.push((root, key) => root.querySelector("[data-field=note]")?.replaceChildren(...baseNote(key)));
factSources.push((key) => [
  ["Base's confidence", scoreText(table.baseConfidence?.[key])],
  ["Base's error", hasClasses ? undefined : number(Math.abs(table.base[key] - table.true[key]))],
  ["Run", Object.entries(page.sets).find(([name]) => membersOfSet(name)[key])?.[1].title],
]);
