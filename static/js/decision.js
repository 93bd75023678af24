// The decision panel: counts the acknowledged cards, and keeps them and the comments until the server has them:
// across tabs, filters and reloads, an ended session and a lost connection. The server checks every tick again.

const panel = document.getElementById("decision");
const form = () => document.getElementById("decide");
const commentBoxes = () => [...document.querySelectorAll("textarea[name=comment]")];
const numbers = (text) => text.split(" ").filter(Boolean);
const draft = JSON.parse(sessionStorage.getItem(panel.dataset.draft) ?? "{}");
const ticked = new Set([...(draft.ticked ?? []), ...numbers(form()?.dataset.ticked ?? "")]);
const needed = () => numbers(form()?.dataset.cards ?? "");
const unticked = () => needed().filter((card) => !ticked.has(card));

function save() {
  const comments = Object.fromEntries(commentBoxes().map((box) => [box.id, box.value]));
  draft.comments = { ...draft.comments, ...comments };
  sessionStorage.setItem(panel.dataset.draft, JSON.stringify({ ticked: [...ticked], comments: draft.comments }));
}

// Empties a box whose text the server already has, as after the Back button.
function dropWhatWasSent() {
  const sent = document.getElementById("decision-title").dataset.lastComment;
  for (const box of commentBoxes()) if (box.value.trim() === sent) box.value = "";
  save();
  show();
}

function show() {
  for (const box of document.querySelectorAll("[name=card]")) box.checked = ticked.has(box.value);
  const count = document.getElementById("ticked");
  if (count) {
    count.textContent = needed().length - unticked().length;
    document.getElementById("ticks").classList.toggle("complete", !unticked().length);
  }
  const unsent = document.getElementById("unsent");
  if (unsent) unsent.hidden = !unsent.elements.comment.value && !unsent.contains(document.activeElement);
}

export function focusCard(card) {
  card.focus({ preventScroll: true });
  card.scrollIntoView({ block: card.offsetHeight > innerHeight ? "start" : "nearest" });
}

export function goToUnticked() {
  const [number] = unticked();
  if (number === undefined) return panel.scrollIntoView({ block: "nearest" });
  const card = document.getElementById(`card-${number}`);
  if (card) focusCard(card);
  else location.assign(`${form().dataset.plan}?from=${number}#card-${number}`);
}

document.addEventListener("input", ({ target }) => {
  if (target.name === "card") target.checked ? ticked.add(target.value) : ticked.delete(target.value);
  else if (target.name === "comment") target.setCustomValidity("");
  else return;
  save();
  show();
});

document.addEventListener("click", (event) => {
  if (event.target.id === "next-tick") goToUnticked();
  if (event.target.id === "approve") document.getElementById("comment").setCustomValidity("");
  const card = document.getElementById(event.target.closest('a[href*="#card-"]')?.hash.slice(1));
  if (card) {
    event.preventDefault();
    focusCard(card);
  }
});

document.addEventListener("submit", (event) => {
  if (event.target !== form()) return;
  const { comment } = form().elements;
  const lacking = { reject: "Give a reason for rejecting.", "only-comment": "Write a comment." }[event.submitter?.id];
  if (lacking && !comment.value.trim()) {
    event.preventDefault();
    comment.setCustomValidity(lacking);
    comment.reportValidity();
  } else if (event.submitter?.id === "approve" && unticked().length) {
    event.preventDefault();
    goToUnticked();
  }
});

// Cards that were ticked on another batch are not in this document.
document.addEventListener("formdata", ({ target, formData }) => {
  if (target !== form()) return;
  formData.delete("card");
  for (const card of ticked) formData.append("card", card);
});

document.addEventListener("htmx:afterSettle", show);
// The last news of a plan removes the element that asked for it, so no htmx event reaches the document then.
new MutationObserver(dropWhatWasSent).observe(panel, { childList: true });
addEventListener("pageshow", dropWhatWasSent);

const shortcut = document.querySelector(".to-decision");
if (shortcut) {
  const observer = new IntersectionObserver(([seen]) => shortcut.classList.toggle("arrived", seen.isIntersecting));
  observer.observe(panel);
}

for (const box of commentBoxes()) box.value ||= draft.comments?.[box.id] ?? "";
dropWhatWasSent();
