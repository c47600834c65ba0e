// Building elements. Strings always go in as text, never as markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {object} properties @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** @param {string} className @param {(Node | string)[]} children */
export const box = (className, ...children) => make("div", { className }, ...children);

/** @param {string} tag @param {object} attributes @param {(Node | string)[]} children */
export function shape(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  setAttributes(element, attributes);
  element.append(...children);
  return element;
}

/** @param {Element} element @param {object} attributes */
export function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
}

/**
 * Writes only a changed text: screen readers announce every write, and it ends a selection.
 * @param {Node} element @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/**
 * Returns a row of buttons of which one is pressed. They are reused, to keep the keyboard's focus.
 * @param {(name: string) => void} onChoose
 */
export function switcher(onChoose) {
  const element = box("diet-switcher");
  /** @param {string[]} names @param {string} chosen */
  const show = (names, chosen) => {
    const button = (name = "") => make("button", { onclick: () => onChoose(name) }, name);
    if (names.join("") !== element.textContent) element.replaceChildren(...names.map(button));
    for (const child of element.children) child.ariaPressed = String(child.textContent === chosen);
  };
  return { element, show };
}

/** Adds a tooltip to a positioned element. @param {HTMLElement} host */
export function tooltip(host) {
  const tip = host.appendChild(make("div", { className: "diet-tip", hidden: true }));
  const hide = () => void (tip.hidden = true);
  host.addEventListener("mouseleave", hide);
  /**
   * @param {{clientX: number, clientY: number}} pointer @param {string} text
   * @param {{name: string, source: string}} [thumbnail]
   */
  const show = ({ clientX, clientY }, text, thumbnail) => {
    const image = thumbnail ? [make("img", { src: thumbnail.source, alt: "" })] : [];
    tip.replaceChildren(...image, thumbnail ? `${thumbnail.name}\n${text}` : text);
    tip.hidden = false;
    const { left, top, width } = host.getBoundingClientRect();
    tip.style.left = `${Math.max(0, Math.min(clientX - left + 14, width - tip.offsetWidth))}px`;
    tip.style.top = `${clientY - top + 16}px`;
  };
  return { show, hide };
}
