// Drawing rows that have several labels, with the wrong ones marked.
import "./links.js";

function labelNodes(column, key) {
  const wrong = new Set(wrongLabels(column, key));
  const title = column === "true" ? "Missed" : "Wrongly given";
  const node = (position) => {
    const name = isolate(nameInSet(position));
    return wrong.has(position) ? element("b", { className: "wrong-label", title }, name) : name;
  };
  return allLabels(column, key).flatMap((position, i) => [i ? SET_SEPARATOR : "", node(position)]);
}

function markWrongLabels(root, key) {
  for (const column of Object.keys(LABEL_COLUMNS)) {
    const nodes = labelNodes(column, key);
    for (const field of nodes.length ? all(`[data-field=${column}]`, root) : []) field.replaceChildren(...nodes);
  }
}

decorators.push(markWrongLabels);
for (const opener of all("[data-example]:not([data-example=''])")) markWrongLabels(opener, opener.dataset.example);
factSources.push((key) =>
  Object.entries({ true: "Missed", predicted: "Wrongly given" }).map(([column, title]) => {
    const labels = wrongLabels(column, key);
    return [title, labels.length ? setText(labels) : undefined];
  }),
);
