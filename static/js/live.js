// Keeps the reader's place while the plan page updates itself: what they unfolded, and how far they scrolled.

const FOLDS = [".checks", "#progress .aside-list", ".digest", "#banners details"];
const RESULTS = ".results .listing";
const unfolded = new Set();
let scrolledTo = 0;

document.addEventListener("click", ({ target }) => {
  const fold = target.closest("summary")?.parentElement;
  const name = FOLDS.find((selector) => fold?.matches(selector));
  if (name) fold.open ? unfolded.delete(name) : unfolded.add(name);
});

document.addEventListener("htmx:configRequest", ({ target, detail }) => {
  if (target.id === "live") detail.parameters.shown = document.querySelectorAll(`${RESULTS} > li:has(.badge)`).length;
});

document.addEventListener("htmx:beforeSwap", () => (scrolledTo = document.querySelector(RESULTS)?.scrollTop ?? 0));

function restorePlace() {
  for (const selector of unfolded) document.querySelector(selector)?.setAttribute("open", "");
  document.querySelector(RESULTS)?.scrollTo({ top: scrolledTo });
}

for (const part of document.querySelectorAll("#progress, #decision, #banners")) {
  new MutationObserver(restorePlace).observe(part, { childList: true });
}

// The log follows its end, unless the reader has scrolled away from it.
const log = document.getElementById("log");
if (log) {
  let following = true;
  log.addEventListener("scroll", () => (following = log.scrollHeight - log.scrollTop - log.clientHeight < 40));
  new MutationObserver(() => following && (log.scrollTop = log.scrollHeight)).observe(log, { childList: true });
  log.scrollTop = log.scrollHeight;
}
