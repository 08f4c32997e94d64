// Light or dark follows the system until the reader chooses. Printing unfolds what is folded.
const root = document.documentElement;
if (recall("theme")) root.dataset.theme = recall("theme");

byId("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  remember("theme", root.dataset.theme);
});

addEventListener("beforeprint", () => {
  const folded = all("details:not([open])");
  folded.forEach((details) => (details.open = true));
  addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)), { once: true });
});
