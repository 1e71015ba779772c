for (const browser of document.querySelectorAll(".browser")) {
  const dialogues = [...browser.querySelectorAll(".dialogue")];
  const selects = [...browser.querySelectorAll("select")];
  const search = browser.querySelector("input");
  browser.addEventListener("input", () => {
    const words = search.value.trim().toLowerCase();
    for (const dialogue of dialogues) {
      const labelled = selects.every((select) => !select.value || dialogue.dataset[select.name] === select.value);
      dialogue.hidden = !(labelled && dialogue.textContent.toLowerCase().includes(words));
    }
    browser.querySelector("output").value = `${dialogues.filter((dialogue) => !dialogue.hidden).length} shown`;
  });
}

// A link to a run opens its folded section.
for (const link of document.querySelectorAll("a[href^='#run-']")) {
  link.addEventListener("click", () => (document.querySelector(link.hash).open = true));
}
