// Thumbnails that are clicked to choose the shots.

function picker(host, { props }) {
  const grid = Diet.make("div", { className: "diet-picker", role: "group", ariaLabel: "Shots" });
  const count = Diet.make("span");
  const reset = Diet.make("button", { className: "diet-link" }, "Let the seed choose");
  const skipped = Diet.make("p", { className: "diet-warning diet-skipped", hidden: true });
  skipped.tabIndex = 0;
  host.append(grid, Diet.make("p", { className: "diet-caption" }, count, reset), skipped);

  // One tab stop for the grid, and the arrow keys within it.
  grid.onkeydown = ({ key, target }) => {
    const next = { ArrowRight: target.nextSibling, ArrowLeft: target.previousSibling }[key];
    next?.focus();
  };

  return ({ key, thumbnails, clicked, shots, spare, notices }) => {
    if (!thumbnails) return; // our own value, come back
    const bySeed = thumbnails.slice(0, shots).map(({ id }) => id);
    let chosen;
    // The value is an input of every event, so the thumbnails are taken out of it.
    const choose = (ids) => {
      props.value = { key, clicked: ids };
      chosen = new Set(ids ?? bySeed);
      thumbnails.forEach(({ id }, place) => (grid.children[place].ariaPressed = chosen.has(id)));
      // Until a click, the images that more shots would take are not held out. See split.py.
      const unused = spare && !ids ? ` ${spare} unused,` : "";
      const split = `${chosen.size} of ${thumbnails.length} are shots,${unused} the rest held out. `;
      const hint = ids ? "" : "Click to change.";
      count.textContent = thumbnails.length ? split + hint : "No pictures yet.";
      reset.hidden = !ids;
    };
    const thumbnail = ({ id, name, source }, place) => {
      const attributes = { title: name, tabIndex: place ? -1 : 0 };
      const button = Diet.make("button", attributes, Diet.make("img", { src: source, alt: name }));
      button.onclick = () => {
        if (!chosen.delete(id)) chosen.add(id);
        choose([...chosen]);
      };
      return button;
    };
    reset.onclick = () => choose(null);
    grid.replaceChildren(...thumbnails.map(thumbnail));
    skipped.textContent = notices.join("\n");
    skipped.hidden = !notices.length;
    choose(clicked ?? null);
  };
}
