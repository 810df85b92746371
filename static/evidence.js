// What an agent did: its conversation, its commands, the files that it changed, and those that were attached.
"use strict";

(() => {
  const { element, button, values } = evalstand;
  const { part, message } = values;
  const KINDS = { "+": "ins", "-": "del", "@": "small" };

  function command({ line, facts, failed, streams }) {
    const summary = element("summary", {}, element("code", {}, `$ ${line}`), element("small", {}, facts));
    return element("details", { class: failed ? "command failed" : "command" }, summary, streams.map(message));
  }

  function change([title, patch]) {
    const lines = (some) => some.split(/(?<=\n)/).map((line) => element(KINDS[line[0]] ?? "span", {}, line));
    return [element("h4", {}, title), patch && values.block(patch, "difference patch", lines)];
  }

  // Never under its own media type, so that the browser saves it and does not run it.
  function file({ name, facts, data, image, audio }) {
    const download = () => evalstand.save(name, [Uint8Array.from(atob(data), (each) => each.charCodeAt(0))]);
    return element(
      "figure",
      { class: "file" },
      element("figcaption", {}, element("strong", {}, name), element("small", {}, facts), button("Download", download)),
      image && element("img", { src: `data:${image};base64,${data}`, alt: name }),
      audio && element("audio", { src: `data:${audio};base64,${data}`, controls: "", "aria-label": name }),
    );
  }

  evalstand.evidence = {
    file,
    conversation: ({ conversation }) => conversation && [part("Conversation"), element("div", { class: "chat" }, conversation.map(message))],
    work: ({ commands, diff, files }) => [
      commands && [part("Commands"), commands.map(command)],
      diff && [part("Changed files"), diff.map(change)],
      files && [part("Attached"), files.map(file)],
    ],
  };
})();
