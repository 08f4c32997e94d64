// The page's data and a few helpers. All the scripts are joined into one module and share its scope.
// Text from the run is only ever set through textContent or an attribute, so it is never read as markup.
const page = JSON.parse(document.getElementById("page-data").textContent);
const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const thousands = (count) => count.toLocaleString("en-US");

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function fillFields(root, values) {
  for (const field of all("[data-field]", root)) field.textContent = values[field.dataset.field] ?? "";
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
