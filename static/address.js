// The reader's place at a table of cases. The view is in the URL, so that a link restores it. The scroll position and
// the current row are in the browser's history entry, so that Back restores them.
"use strict";

// `onArrive(isNewEntry)` is called when the URL changes from outside: by a link, by Back or Forward, or by hand.
evalstand.address = (onArrive, signal) => {
  const REST_MILLISECONDS = 100;
  const read = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const namesCase = (view) => "id" in view || "case" in view;
  const filled = (view) => Object.entries(view).filter(([, value]) => value !== "");
  const pageOf = (view) => view.at ?? document.body.dataset.first;
  const isLeaving = () => signal.aborted || pageOf(read()) !== pageOf(address.view); // as a single file turns the page
  let isGoingBack = false; // from the entry of a case that was closed
  let timer;

  // An opened case has an entry of its own, so that Back closes it. Closing it otherwise gives that entry up.
  function record() {
    clearTimeout(timer);
    if (isGoingBack || isLeaving()) return;
    const state = { isCase: history.state?.isCase, y: scrollY, cursor: address.cursor };
    try {
      if (namesCase(address.view) && !namesCase(read())) {
        history.replaceState(state, "");
        history.scrollRestoration = "manual"; // the table stays where j and k have taken it
        history.pushState({ ...state, isCase: true }, "", address.of({}));
        history.scrollRestoration = "auto";
      } else if (!namesCase(address.view) && state.isCase) {
        isGoingBack = true;
        history.back();
      } else {
        history.replaceState(state, "", filled(address.view).length || location.hash ? address.of({}) : null);
      }
    } catch {
      timer = setTimeout(record, 1000); // Safari allows only so many changes in ten seconds
    }
  }

  function recordSoon() {
    clearTimeout(timer);
    timer = setTimeout(record, REST_MILLISECONDS);
  }

  function arrive() {
    clearTimeout(timer);
    setTimeout(() => (history.scrollRestoration = "auto"));
    if (isGoingBack) {
      isGoingBack = false;
      return record();
    }
    if (isLeaving()) return;
    const isNewEntry = !history.state;
    if (isNewEntry) history.replaceState({ isCase: namesCase(read()) && !namesCase(address.view) }, "");
    address.view = read();
    onArrive(isNewEntry);
  }

  const address = {
    view: read(),
    cursor: history.state?.cursor, // the name of the row that j and k move from
    left: history.state, // where the reader was on leaving this page, if they have come back to it
    of: (changes) => `#${new URLSearchParams(filled({ ...address.view, ...changes }))}`,
    change(changes) {
      address.view = Object.fromEntries(filled({ ...address.view, ...changes }).map(([name, value]) => [name, String(value)]));
      record();
    },
  };
  addEventListener("popstate", arrive, { signal });
  addEventListener("scroll", recordSoon, { signal });
  addEventListener("click", (event) => event.target.closest?.("a[href]") && record(), { signal, capture: true });
  return address;
};
