// What is drawn over a picture or beside it: a shortcut's box, a saliency map, and the nearest training rows.
import "./links.js";

const saliency = { isShown: byId("saliency-test")?.dataset.passed === "true" };

// A frame is square, and its picture may not be. An overlay covers just the picture.
function addOverlay(frame, className, ...children) {
  const overlay = element("span", { className: `overlay ${className}` }, ...children);
  const image = frame.querySelector("img");
  const fit = () => {
    const side = Math.max(image.naturalWidth, image.naturalHeight);
    overlay.style.width = `${(100 * image.naturalWidth) / side}%`;
    overlay.style.height = `${(100 * image.naturalHeight) / side}%`;
  };
  if (image.complete && image.naturalWidth) fit();
  else image.addEventListener("load", fit, { once: true });
  if (!image.hidden) frame.append(overlay);
  return overlay;
}

function addBox(frame, box) {
  const overlay = addOverlay(frame, "box");
  box?.forEach((edge, i) => overlay.style.setProperty(["--left", "--top", "--right", "--bottom"][i], edge));
}

function addMap(frame, key) {
  const map = detail("saliency", key);
  if (map) addOverlay(frame, "map").style.backgroundImage = `url("${map}")`;
}

function shortcutsOf(key) {
  return Object.keys(page.sets).filter((name) => page.sets[name].box && membersOfSet(name)[key]);
}

decorators.push((root, key) => {
  const frame = root.querySelector(".frame");
  if (!frame) return;
  for (const overlay of all(".overlay", frame)) overlay.remove();
  const isViewer = root === viewer.dialog;
  if (isViewer || chosenSets().includes("saliency")) addMap(frame, key);
  for (const name of shortcutsOf(key)) {
    if (isViewer || chosenSets().includes(name)) addBox(frame, page.sets[name].box);
  }
});

factSources.push((key) => shortcutsOf(key).map((name) => ["Shortcut", page.sets[name].title]));

function showSaliency(isShown) {
  saliency.isShown = isShown;
  document.documentElement.classList.toggle("shows-saliency", isShown);
  for (const box of all("[data-test=saliency-switch]")) box.checked = isShown;
}

function saliencySwitch() {
  const box = element("input", { type: "checkbox", checked: saliency.isShown });
  box.dataset.test = "saliency-switch";
  box.addEventListener("change", () => showSaliency(box.checked));
  const isTrusted = byId("saliency-test").dataset.passed === "true";
  return element("label", {}, box, isTrusted ? " Show saliency" : " Show saliency, which did not pass its test");
}

function neighbourItem(neighbour) {
  const { label, id, distance, text } = neighbour;
  return element(
    "li",
    {},
    "picture" in neighbour ? framed(neighbour.picture) : "",
    element("b", {}, isolate(page.classes[label])),
    text ? element("span", { className: "excerpt" }, text) : "",
    element("span", { className: "muted name", title: id }, id),
    element("span", { className: "muted" }, `distance ${number(distance)}`),
  );
}

panelSources.push(
  (key) => detail("saliency", key) && element("p", { className: "saliency-switch" }, saliencySwitch()),
  (key) => {
    const neighbours = detail("neighbours", key);
    if (!neighbours) return undefined;
    const list = element("ul", { className: "nearest" }, ...neighbours.map(neighbourItem));
    list.dataset.test = "nearest";
    return element("div", {}, element("h3", {}, "Nearest training rows"), list);
  },
);

for (const frame of all(".boxed .frame")) addBox(frame);
for (const card of all(".salient [data-example]")) addMap(card.querySelector(".frame"), Number(card.dataset.example));
document.querySelector(".salient .saliency-switch")?.append(saliencySwitch());
showSaliency(saliency.isShown);
