// Drawing one row: in a card, a line of a list, a strip or the viewer.
// Each picture is in the file once: in the first image that shows it, or else in the page's data.
import "./search.js";
import "./table.js";

const PHOTO = 64; // pixels; a smaller picture scales up in crisp squares, a larger one smoothly
const EXCERPT = 400; // characters
const NOT_HELD = "not on this page";
// Each is called as (root, key) whenever a row has been drawn into an element, to add what else it has to show.
// The viewer's element is used again for each row.
const decorators = [];
// Each gives words to mark in texts.
const wordSources = [() => (state.q?.trim() ? [state.q.trim()] : [])];

for (const image of all("img[data-picture][src]")) page.pictures[image.dataset.picture] = image.src;
for (const image of all("img[data-picture]")) setPicture(image, image.dataset.picture);

// `number` is null for a picture that could not be read, and undefined for one that there was no room for.
function setPicture(image, number) {
  const uri = page.pictures[number];
  image.hidden = !uri;
  if (!uri) {
    image.removeAttribute("src");
    image.parentElement.dataset.absent = number === null ? "unreadable" : NOT_HELD;
    return;
  }
  delete image.parentElement.dataset.absent;
  const judge = () => image.classList.toggle("photo", Math.max(image.naturalWidth, image.naturalHeight) > PHOTO);
  image.onload = judge;
  if (image.src === uri) judge();
  else image.src = uri;
}

function framed(number, alt = "") {
  const frame = element("span", { className: "frame" }, element("img", { alt }));
  setPicture(frame.firstChild, number);
  return frame;
}

function fillText(field, key) {
  const text = detail("text", key);
  const words = wordSources.flatMap((source) => source());
  const length = field.matches(".excerpt") ? EXCERPT : Infinity;
  const isMissing = text === undefined && detailsByKey("text").size > 0;
  field.classList.toggle("muted", isMissing);
  field.replaceChildren(...(isMissing ? [`(text ${NOT_HELD})`] : text ? marked(text, words, length) : []));
}

function fillExample(root, key) {
  fillFields(root, fieldsOf(key));
  for (const field of all("[data-field=text]", root)) fillText(field, key);
  const image = root.querySelector(".frame > img");
  if (image) setPicture(image, detail("picture", key));
  for (const decorate of decorators) decorate(root, key);
}
