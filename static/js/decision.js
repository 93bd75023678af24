// The decision panel: counts the acknowledged cards, and keeps them and the comment across tabs, filters and reloads.
// The server checks every acknowledgement again.

const form = () => document.getElementById("decide");
const numbers = (text) => text.split(" ").filter(Boolean);
const storageKey = form()?.dataset.draft;
const draft = JSON.parse(sessionStorage.getItem(storageKey) ?? "{}");
const ticked = new Set([...(draft.ticked ?? []), ...numbers(form()?.dataset.ticked ?? "")]);
const needed = () => numbers(form()?.dataset.cards ?? "");
const unticked = () => needed().filter((card) => !ticked.has(card));

function save(comment = document.getElementById("comment").value) {
  if (storageKey) sessionStorage.setItem(storageKey, JSON.stringify({ ticked: [...ticked], comment }));
}

function show() {
  for (const box of document.querySelectorAll("[name=card]")) box.checked = ticked.has(box.value);
  const count = document.getElementById("ticked");
  if (count) {
    count.textContent = needed().length - unticked().length;
    document.getElementById("ticks").classList.toggle("complete", !unticked().length);
  }
  const unsent = document.getElementById("unsent");
  if (unsent?.elements.comment.value) unsent.hidden = false;
}

export function focusCard(card) {
  card.focus({ preventScroll: true });
  card.scrollIntoView({ block: card.offsetHeight > innerHeight ? "start" : "nearest" });
}

export function goToUnticked() {
  const [number] = unticked();
  if (number === undefined) return document.getElementById("decision").scrollIntoView({ block: "nearest" });
  const card = document.getElementById(`card-${number}`);
  if (card) focusCard(card);
  else location.assign(`${form().dataset.plan}?from=${number}#card-${number}`);
}

document.addEventListener("input", ({ target }) => {
  if (target.name === "card") target.checked ? ticked.add(target.value) : ticked.delete(target.value);
  else if (target.id === "comment") target.setCustomValidity("");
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
  } else if (event.submitter?.id === "only-comment") {
    save("");
  } else if (event.submitter?.id === "approve" && unticked().length) {
    event.preventDefault();
    goToUnticked();
  } else {
    // If the server refuses, it sends the draft back.
    sessionStorage.removeItem(storageKey);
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
new MutationObserver(show).observe(document.getElementById("decision"), { childList: true });

const shortcut = document.querySelector(".to-decision");
if (shortcut) {
  const observer = new IntersectionObserver(([panel]) => shortcut.classList.toggle("arrived", panel.isIntersecting));
  observer.observe(document.getElementById("decision"));
}

if (form()) {
  form().elements.comment.value ||= draft.comment ?? "";
  save();
}
show();
