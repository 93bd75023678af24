// A change set's decision: counts the chosen plans, and leads to what an approval still lacks. The server checks again.

const form = document.getElementById("decide");
const boxes = [...(form?.querySelectorAll("[name=plan]") ?? [])];
const chosen = () => boxes.filter((box) => box.checked).map((box) => box.value.split(" ")[0]);

function show() {
  const count = chosen().length;
  document.getElementById("chosen").textContent = count;
  form.elements.approve.textContent = `Approve ${count} plan${count === 1 ? "" : "s"}`;
  form.elements.approve.disabled = form.elements.reject.disabled = !count;
  form.elements.comment.setCustomValidity("");
}

function firstUnticked() {
  const plans = new Set(chosen());
  const concerns = (tick) => tick.value.split(" ").some((card) => plans.has(card.split(":")[0]));
  return [...document.querySelectorAll("[name=card]:not(:checked)")].find(concerns)?.closest(".change");
}

if (form) {
  show();
  form.addEventListener("input", show);
  form.addEventListener("click", ({ target }) => {
    if (target.id === "choose-all") {
      const all = chosen().length < boxes.length;
      for (const box of boxes) box.checked = all;
    }
    if (target.id !== "reject") show();
  });
  form.addEventListener("submit", (event) => {
    const { comment } = form.elements;
    const card = firstUnticked();
    if (event.submitter?.id === "reject" && !comment.value.trim()) {
      event.preventDefault();
      comment.setCustomValidity("Give a reason for rejecting.");
      comment.reportValidity();
    } else if (event.submitter?.id === "approve" && card) {
      event.preventDefault();
      card.focus();
    } else if (event.submitter?.id === "approve") {
      // Each plan is a transaction of its own, so hundreds take some seconds.
      event.submitter.textContent = "Approving…";
    }
  });
  const shortcut = document.querySelector(".to-decision");
  new IntersectionObserver(([seen]) => shortcut.classList.toggle("arrived", seen.isIntersecting)).observe(form);
}
