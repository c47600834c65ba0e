// Thumbnails that are clicked to choose the shots.

function picker(host, { props }) {
  const grid = Diet.make("div", { className: "diet-picker", role: "group", ariaLabel: "Shots" });
  const count = Diet.make("p", { className: "diet-caption" });
  const skipped = Diet.make("p", { className: "diet-warning diet-skipped", hidden: true });
  host.append(grid, count, skipped);

  // One tab stop for the grid, and the arrow keys within it.
  grid.onkeydown = ({ key, target }) => {
    const next = { ArrowRight: target.nextSibling, ArrowLeft: target.previousSibling }[key];
    next?.focus();
  };

  return ({ key, thumbnails, shots, spare, notices }) => {
    if (!thumbnails) return; // our own value, come back
    const chosen = new Set(thumbnails.slice(0, shots).map(({ id }) => id));
    // The value is an input of every event, so the thumbnails are taken out of it.
    const report = (clicked) => {
      props.value = { key, clicked };
      // Until a click, the images that more shots would take are not held out. See split.py.
      const unused = spare && !clicked ? ` ${spare} unused,` : "";
      count.textContent = thumbnails.length
        ? `${chosen.size} of ${thumbnails.length} are shots,${unused} the rest held out. Click to change.`
        : "No pictures yet.";
    };
    const thumbnail = ({ id, name, source }, place) => {
      const attributes = { title: name, ariaPressed: chosen.has(id), tabIndex: place ? -1 : 0 };
      const button = Diet.make("button", attributes, Diet.make("img", { src: source, alt: name }));
      button.onclick = () => {
        if (!chosen.delete(id)) chosen.add(id);
        button.ariaPressed = chosen.has(id);
        report([...chosen]);
      };
      return button;
    };
    grid.replaceChildren(...thumbnails.map(thumbnail));
    skipped.textContent = notices.join("\n");
    skipped.hidden = !notices.length;
    report(null);
  };
}
