// The page's data and a few helpers. All the scripts are joined into one module and share its scope.
// Text from the run is only ever set as a text node or an attribute, so it is never read as markup.
const page = {
  sets: {},
  orders: {},
  outcomes: [],
  metadata: [],
  ...JSON.parse(document.getElementById("page-data").textContent),
};
const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const thousands = new Intl.NumberFormat("en-US").format;
const counted = (count, noun) => `${thousands(count)} ${noun}${count === 1 ? "" : "s"}`;
const known = (entries, name) => entries !== undefined && Object.hasOwn(entries, name);
const alphabet = new Intl.Collator("en", { numeric: true });
const opensElsewhere = (click) => click.ctrlKey || click.metaKey || click.shiftKey;

function memoised(compute) {
  const values = new Map();
  return (name) => {
    if (!values.has(name)) values.set(name, compute(name));
    return values.get(name);
  };
}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function button(content, onclick = null) {
  return element("button", { type: "button", onclick }, ...[content].flat());
}

// A name from the run, which must not reorder its neighbours if it reads from right to left.
const isolate = (name) => element("bdi", {}, name);

// The same for names within a phrase of ours.
function prose(phrase) {
  const rightToLeft = /([\u0590-\u08ff](?:[\u0590-\u08ff \d\u200c]*[\u0590-\u08ff])?)/;
  return phrase.split(rightToLeft).map((part, i) => (i % 2 ? isolate(part) : part));
}

// A long name may wrap after each underscore or slash.
const breakable = (name) => name.split(/(?<=[_/])/).flatMap((part, i) => (i ? [element("wbr"), part] : part));

function fillFields(root, values) {
  for (const field of all("[data-field]", root)) field.replaceChildren(...breakable(values[field.dataset.field] ?? ""));
}

function onClick(selector, handle) {
  document.addEventListener("click", (event) => {
    const target = event.target.closest(selector);
    if (target) handle(target, event);
  });
}

// Storage can be forbidden, as in a sandboxed frame; the page then only forgets.
function recall(name) {
  try {
    return JSON.parse(localStorage.getItem(`evalkit-${name}`));
  } catch {
    return null;
  }
}

function remember(name, value) {
  try {
    localStorage.setItem(`evalkit-${name}`, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

document.documentElement.classList.add("scripts");
