// Starting a page, and in a single file, turning to the one that the URL names.
"use strict";

(() => {
  let turning = new AbortController();

  function start() {
    const section = document.getElementById("cases");
    if (section) {
      const source = section.matches(".sides") ? evalstand.sides(section) : evalstand.cases(section);
      evalstand.grid(section, source, turning.signal);
    }
    const labelling = document.getElementById("labelling");
    if (labelling) evalstand.labelling(labelling, turning.signal);
    const picker = document.getElementById("two-runs");
    if (picker) evalstand.twoRuns(picker, turning.signal);
    const filter = document.querySelector(".aside input");
    if (filter) startListFilter(filter);
  }

  function startListFilter(filter) {
    filter.hidden = false;
    filter.addEventListener("input", () => {
      const words = filter.value.toLowerCase().split(/\s+/);
      for (const item of document.querySelectorAll(".aside li")) {
        const text = `${item.textContent} ${item.firstChild.getAttribute("href")}`.toLowerCase();
        item.hidden = !words.every((word) => text.includes(word));
      }
    });
  }

  let shown;
  function turn() {
    const templates = [...document.querySelectorAll("template[data-path]")];
    const named = (path) => templates.find((each) => each.dataset.path === path);
    const template = named(new URLSearchParams(location.hash.slice(1)).get("at")) ?? named(document.body.dataset.first);
    if (template === shown) return;
    shown = template;
    turning.abort();
    turning = new AbortController();
    const page = template.content.cloneNode(true);
    document.title = page.removeChild(page.firstChild).textContent;
    for (const link of page.querySelectorAll("a[href]:not([href^='http://'], [href^='https://'], [href^='mailto:' i])")) {
      const target = new URL(link.getAttribute("href"), `file:///${template.dataset.path}`);
      link.setAttribute("href", evalstand.link(target.pathname.slice(1), target.hash.slice(1)));
    }
    for (const image of page.querySelectorAll("img, image, source")) {
      for (const each of image.attributes) each.value = each.value.replace(/evalstand-image-\d+/g, (id) => document.getElementById(id).textContent);
    }
    document.getElementById("page").replaceChildren(page);
    scrollTo(0, 0);
    start();
  }

  if (!evalstand.isSingleFile) return start();
  function follow() {
    turn();
    const heading = [...new URLSearchParams(location.hash.slice(1)).keys()].find((key) => key.startsWith("h-"));
    document.getElementById(heading)?.scrollIntoView();
  }
  addEventListener("hashchange", follow);
  follow();
})();
