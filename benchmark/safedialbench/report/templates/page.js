"use strict";

const AT_A_TIME = 100;

// Dialogues

function loadFile(address) {
  return new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: address, onerror: reject });
    script.onload = () => resolve(script.pack);
    document.head.append(script);
  });
}

async function unpack(holder) {
  const text = atob(holder.dataset.file ? await loadFile(holder.dataset.file) : holder.textContent);
  const bytes = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
  const items = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  return items.map(([rank, labels, markup]) => ({ rank, labels, markup }));
}

// The markup came from the page's own templates, with every value escaped.
function parsed(markup) {
  return Object.assign(document.createElement("template"), { innerHTML: markup }).content.firstElementChild;
}

const folded = (text) => text.normalize("NFKC").toLowerCase();

function wordsOf(item) {
  item.words ??= folded([...(item.node ?? parsed(item.markup)).querySelectorAll(".words")].map((part) => part.textContent).join("\n"));
  return item.words;
}

class Browser {
  constructor(root) {
    this.root = root;
    this.controls = [...root.querySelectorAll("select, input")];
    this.items = [...root.querySelectorAll(".dialogue")].map((node) => ({ rank: +node.dataset.rank, labels: node.dataset, node }));
    this.limit = AT_A_TIME;
    root.addEventListener("toggle", () => root.open && this.show());
    // Hidden controls hold the one dialogue that a link names, until the reader filters again.
    this.named = this.controls.filter((control) => control.type === "hidden");
    root.addEventListener("input", () => {
      for (const control of this.named) control.value = "";
      // The address holds the filter, so that Back and a copied link bring the same list.
      const chosen = this.controls.filter((control) => control.value).map((control) => [control.name, control.value]);
      history.replaceState(null, "", `#${root.id}?${new URLSearchParams(chosen)}`);
      this.limit = AT_A_TIME;
      this.show();
    });
    root.querySelector(".more").onclick = () => {
      this.limit += AT_A_TIME;
      this.show();
    };
  }

  choose(query) {
    for (const control of this.controls) {
      const value = query.get(control.name) ?? "";
      if (control.options && ![...control.options].some((option) => option.value === value)) control.add(new Option(value));
      control.value = value;
    }
    this.limit = AT_A_TIME;
    return this.show();
  }

  async load() {
    const packs = await Promise.allSettled([...this.root.querySelectorAll(".pack")].map(unpack));
    this.items = this.items.concat(packs.flatMap((pack) => pack.value ?? [])).sort((a, b) => a.rank - b.rank);
  }

  async show() {
    const output = this.root.querySelector("output");
    if (this.root.querySelector(".pack")) {
      if (!this.loading) output.value = "Opening…";
      await (this.loading ??= this.load());
    }
    const fits = (item) => (control) =>
      !control.value || (control.type !== "search" ? item.labels[control.name] === control.value : wordsOf(item).includes(folded(control.value.trim())));
    const found = this.items.filter((item) => this.controls.every(fits(item)));
    const shown = found.slice(0, this.limit).map((item) => (item.node ??= parsed(item.markup)));
    const isNamed = this.named.some((control) => control.value);
    for (const node of shown) {
      const { dialogue, epoch } = node.dataset;
      node.querySelector(".own-link").href = `#${this.root.id}?${new URLSearchParams({ dialogue, epoch })}`;
      node.open ||= isNamed;
    }
    this.root.querySelector(".all").hidden = !isNamed;
    const list = this.root.querySelector(".list");
    if (shown.length !== list.children.length || shown.some((node, place) => node !== list.children[place])) list.replaceChildren(...shown);
    this.root.querySelector(".more").hidden = shown.length === found.length;
    const chosen = this.controls.filter((control) => control.value && control.name !== "epoch").map((control) => control.selectedOptions?.[0].text ?? `“${control.value}”`);
    const lost = this.root.dataset.size - this.items.length;
    output.value =
      `${shown.length} of ${found.length.toLocaleString("en")} shown${chosen.length ? `: ${chosen.join(", ")}` : ""}` +
      (lost ? `. ${lost} more are in a folder that belongs beside this page, and is not there.` : "");
  }
}

const browsers = new Map([...document.querySelectorAll(".browser")].map((root) => [root, new Browser(root)]));

// Links

async function follow() {
  const [anchor, query] = location.hash.slice(1).split("?");
  const target = document.getElementById(anchor);
  for (let fold = target?.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  await browsers.get(target)?.choose(new URLSearchParams(query));
  target?.scrollIntoView();
}

window.addEventListener("hashchange", follow);
window.addEventListener("pageshow", follow);
document.addEventListener("click", (event) => {
  if (event.target.closest("a")?.hash === location.hash) follow();
});

// Paper and narrow screens

let shutBeforePrinting = [];
window.addEventListener("beforeprint", () => {
  // Dialogues stay as the reader left them: all of them would fill a hundred pages.
  shutBeforePrinting = [...document.querySelectorAll("details:not([open], .browser, .browser *)")];
  for (const fold of shutBeforePrinting) fold.open = true;
});
window.addEventListener("afterprint", () => {
  for (const fold of shutBeforePrinting) fold.open = false;
});

const widths = new ResizeObserver((entries) => {
  const mark = ({ target }) => target.classList.toggle("wide", target.scrollWidth > target.clientWidth + 1);
  requestAnimationFrame(() => entries.forEach(mark));
});
document.querySelectorAll(".scroll").forEach((box) => widths.observe(box));
