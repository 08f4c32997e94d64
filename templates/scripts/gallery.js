// The gallery: a stretch of the selection, which the address holds as `from` and `to`.
import "./examples.js";
import "./keyboard.js";
import "./selection.js";
import "./viewer.js";

const PAGE = 24;
const STEP = 48; // rows that "Show more" adds
const MOST_DRAWN = 240; // past this, showing more lets go of the earliest
const gallery = { panel: byId("gallery"), list: byId("gallery-list"), title: byId("gallery-title").textContent };

function stretchToDraw() {
  const { length } = selection.keys;
  const whole = (text) => Math.max(Math.trunc(Number(text)) || 0, 0);
  const from = Math.min(whole(state.from), Math.max(length - 1, 0));
  const to = whole(state.to) > from ? whole(state.to) : from + PAGE;
  return [from, Math.min(to, from + MOST_DRAWN, length)];
}

function galleryItem(key) {
  const item = byId("gallery-item").content.firstElementChild.cloneNode(true);
  const opener = item.querySelector("[data-example]") ?? item;
  opener.dataset.example = key;
  opener.title = idOf(key);
  opener.classList.toggle("right", labelText("true", key) === labelText("predicted", key));
  fillExample(item, key);
  return item;
}

// Rows that stay are not drawn again, so the browser keeps them where they are on the screen.
function drawStretch(from, to) {
  const { list } = gallery;
  const items = (start, stop) => selection.keys.slice(start, stop).map(galleryItem);
  if (list.exampleKeys !== selection.keys || from >= gallery.to || to <= gallery.from) {
    list.replaceChildren(...items(from, to));
    byId("gallery-body").scrollTop = 0;
  } else {
    [...list.children].forEach((item, i) => (gallery.from + i < from || gallery.from + i >= to) && item.remove());
    list.prepend(...items(from, gallery.from));
    list.append(...items(gallery.to, to));
  }
  list.exampleKeys = selection.keys;
  Object.assign(gallery, { from, to });
  makeOneStop(list);
}

watch(() => {
  const [from, to] = stretchToDraw();
  const { length } = selection.keys;
  if (gallery.list.exampleKeys === selection.keys && from === gallery.from && to === gallery.to) return;
  drawStretch(from, to);
  const shown = from ? `${thousands(from + 1)} to ${thousands(to)}` : thousands(to);
  byId("gallery-count").textContent = `Showing ${shown} of ${thousands(length)}${state.q ? " found" : ""}`;
  byId("gallery-earlier").hidden = !from;
  byId("gallery-more").hidden = to === length;
  byId("gallery-jump").hidden = length <= MOST_DRAWN;
  byId("gallery-place").max = length;
  if (byId("gallery-none")) byId("gallery-none").hidden = length > 0 || selection.filters.length > 0;
});

// Puts the keyboard on the row at this place in the selection, drawing it if need be.
function focusPlace(place) {
  if (place < gallery.from || place >= gallery.to) update({ from: place - (place % PAGE), to: "" });
  gallery.list.children[place - gallery.from]?.querySelector("button").focus();
}

gallery.list.focusPlace = focusPlace;
viewer.defaultList = gallery.list;

byId("gallery-more").addEventListener("click", () => {
  const first = gallery.to;
  update({ from: Math.max(gallery.from, first + STEP - MOST_DRAWN), to: first + STEP });
  focusPlace(first);
});
byId("gallery-earlier").addEventListener("click", () => {
  const [last, from] = [gallery.from - 1, Math.max(gallery.from - STEP, 0)];
  update({ from, to: Math.min(gallery.to, from + MOST_DRAWN) });
  focusPlace(last);
});
byId("gallery-place").addEventListener("change", ({ target }) => {
  const place = Math.min(Math.max(Math.trunc(target.valueAsNumber), 1), selection.keys.length) - 1;
  target.value = "";
  if (place >= 0) focusPlace(place);
});
