// The matrix of a hierarchy of classes, which folds and unfolds by parent.
// A node is a class, under its own position, or an ancestor, numbered on from the classes.
import "./links.js";
import "./matrix.js";

const tree = page.hierarchy;
const nodeNames = [...page.classes, ...tree.names];
const NODE_KEYS = { true: "within", predicted: "into" }; // in the address
const childrenOf = Map.groupBy(tree.parents.keys(), (node) => tree.parents[node]);
const chosenNode = (key) => (/^\d+$/.test(state[key]) && known(nodeNames, state[key]) ? Number(state[key]) : null);
const unfolded = () => new Set(state.unfold?.split(",").map(Number));

function classesUnder(node) {
  return childrenOf.get(node)?.flatMap(classesUnder) ?? [node];
}

function nodeFilters() {
  return Object.entries(NODE_KEYS).flatMap(([column, key]) => {
    const node = chosenNode(key);
    if (node === null) return [];
    const members = new Set(classesUnder(node));
    const label = [`${LABEL_COLUMNS[column]}: `, isolate(nodeNames[node])];
    return { label, passes: (row) => members.has(table[column][row]), without: { [key]: "" } };
  });
}

// The nodes on show, each with the unfolded ancestors that it is the first under.
function visibleNodes(nodes, open, depth = 0) {
  return nodes.flatMap((node) => {
    if (!childrenOf.has(node) || !open.has(node)) return { node, depth, opens: [] };
    const inside = visibleNodes(childrenOf.get(node), open, depth + 1);
    inside[0].opens.unshift(node);
    return inside;
  });
}

function foldedCounts(lines) {
  const place = new Map(lines.flatMap(({ node }, i) => classesUnder(node).map((position) => [position, i])));
  const counts = lines.map(() => lines.map(() => 0));
  const [truths, predictions, sizes] = tree.cells.map(unpack);
  sizes.forEach((size, i) => (counts[place.get(truths[i])][place.get(predictions[i])] += size));
  return counts;
}

function nodeLink(choice, title, ...content) {
  const link = element("a", { title, tabIndex: -1 }, ...content);
  Object.assign(link.dataset, choice);
  pointAtSelection(link);
  return link;
}

function foldButton(node, isOpen) {
  const toggle = () => {
    const open = unfolded().symmetricDifference(new Set([node]));
    update({ unfold: [...open].join(",") });
    byId("tree").querySelector(`[data-node="${node}"]`).focus({ preventScroll: true });
  };
  const made = button(isOpen ? "−" : "+", toggle);
  made.dataset.node = node;
  return Object.assign(made, {
    className: "fold",
    ariaExpanded: isOpen,
    ariaLabel: nodeNames[node],
    title: nodeNames[node],
  });
}

function nodeHeading({ node, depth, opens }, column, scope) {
  const name = nodeNames[node];
  const link = nodeLink({ [NODE_KEYS[column]]: node, show: "wrong" }, name, name);
  const folds = [
    ...opens.map((parent) => foldButton(parent, true)),
    ...(childrenOf.has(node) ? [foldButton(node, false)] : []),
  ];
  return element("th", { scope, className: depth ? "inner" : "" }, link, ...(scope === "row" ? folds : []));
}

function drawTree() {
  const matrix = byId("tree").querySelector(".matrix");
  const lines = visibleNodes(tree.top, unfolded());
  const counts = foldedCounts(lines);
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const totals = { true: counts.map(sum), predicted: lines.map((_, j) => sum(counts.map((row) => row[j]))) };
  const views = (i, j) => [1, totals.true[i], totals.predicted[j]].map((total) => counts[i][j] / (total || 1));
  const largest = [0, 0, 0];
  for (const i of lines.keys()) {
    for (const j of lines.keys())
      if (i !== j) views(i, j).forEach((value, v) => (largest[v] = Math.max(largest[v], value)));
  }
  const square = (i, j) => {
    if (!counts[i][j]) return element("td", { className: "empty" }, "·");
    const [from, to] = [lines[i].node, lines[j].node];
    const title = `True ${nodeNames[from]}, predicted ${nodeNames[to]}: ${thousands(counts[i][j])}`;
    const texts = views(i, j).map((value, v) => element("span", {}, v ? shortShare(value) : shortCount(value)));
    const link = nodeLink({ within: from, into: to, show: i === j ? "all" : "wrong" }, title, ...texts);
    const cell = element("td", { className: i === j ? "hit" : "miss" }, link);
    views(i, j).forEach((value, v) => cell.style.setProperty(`--s${v + 1}`, i === j ? 0 : (value / largest[v]) ** 0.7));
    return cell;
  };
  const isSwapped = matrix.classList.contains("swapped");
  const [down, across] = isSwapped ? ["predicted", "true"] : ["true", "predicted"];
  const row = (line, i) =>
    element(
      "tr",
      {},
      nodeHeading(line, down, "row"),
      ...lines.map((_, j) => (isSwapped ? square(j, i) : square(i, j))),
    );
  const headings = lines.map((line) => nodeHeading(line, across, "col"));
  matrix.querySelector("thead").replaceChildren(element("tr", {}, element("td"), ...headings));
  matrix.querySelector("tbody").replaceChildren(...lines.map(row));
  matrix.querySelector("tbody a").tabIndex = 0;
  matrix.style.setProperty("--across", lines.length + 1);
  matrix.classList.toggle("dense", lines.length > 12);
  matrix.classList.remove("upright");
}

const shortShare = (share) => (100 * share).toFixed(share < 0.0995 ? 1 : 0);
const shortCount = (count) => (count < 10_000 ? String(count) : count.toLocaleString("en-US", { notation: "compact" }));

SELECTING.push(...Object.values(NODE_KEYS));
filterSources.push(nodeFilters);
if (Object.values(NODE_KEYS).some((key) => state[key])) update({});

if (byId("tree")) {
  let drawn;
  watch(() => {
    const wanted = JSON.stringify([state.unfold, state.swap]);
    if (wanted !== drawn) drawTree();
    drawn = wanted;
  });
  byId("tree").querySelector(".scroll").removeAttribute("tabindex");
  addArrowKeys(byId("tree").querySelector(".matrix"));
}
