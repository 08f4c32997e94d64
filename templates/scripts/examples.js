// Each picture is in the file once: in the first image that shows it, or else in the page's data.
const PHOTO = 64; // pixels; a smaller picture scales up in crisp squares, a larger one smoothly

for (const image of all("img[data-picture][src]")) page.pictures[image.dataset.picture] = image.src;
for (const image of all("img[data-picture]")) setPicture(image, image.dataset.picture);

function setPicture(image, number) {
  const uri = page.pictures[number];
  image.hidden = !uri;
  if (!uri) {
    image.parentElement.dataset.absent = "unreadable";
    return;
  }
  delete image.parentElement.dataset.absent;
  const judge = () => image.classList.toggle("photo", Math.max(image.naturalWidth, image.naturalHeight) > PHOTO);
  image.onload = judge;
  if (image.src === uri) judge();
  else image.src = uri;
}

function fillExample(root, key) {
  const example = page.examples[key];
  fillFields(root, example);
  for (const image of all("img", root)) setPicture(image, example.picture);
}
