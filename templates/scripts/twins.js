// A duplicate beside its copy, in the gallery and the viewer.
import "./gallery.js";

function twinFigure({ split, id, label, picture, identical, is_sketch: isSketch }) {
  const likeness = `${identical ? "Identical" : "Nearly the same"}${isSketch ? " (a sketch)" : ""}`;
  const caption = element("figcaption", {}, `${likeness}: `, isolate(split ?? ""), " ", isolate(id), ", ");
  caption.append("labelled ", element("b", {}, isolate(label)));
  const pictured = detailsByKey("picture").size ? [framed(picture ?? undefined, `The copy, ${id}`)] : [];
  return element("figure", { className: "twin" }, ...pictured, caption);
}

decorators.push((root, key) => {
  const twins = detail("twins", key) ?? [];
  const frame = root.querySelector(".frame");
  if (root === viewer.dialog) {
    for (const old of all(".twin", root)) old.remove();
    root.querySelector(".viewer-body").classList.toggle("paired", Boolean(frame && twins.length));
    (frame ?? byId("viewer-facts")).after(...twins.map(twinFigure));
  } else if (frame && twins.length && selection.sets.some((set) => set.twins)) {
    root.classList.add("paired");
    root.querySelector(".card").append(twinFigure(twins[0]));
  }
});
