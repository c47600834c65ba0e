// Saves a figure as an SVG or a PNG file.

import { make } from "./dom.js";

const PNG_SCALE = 3;
const STROKE = ["stroke", "stroke-width", "stroke-dasharray", "vector-effect"];
const PAINT = ["fill", ...STROKE, "opacity", "clip-path"];
const LETTERING = ["font-family", "font-size", "font-style", "font-weight"];

/** @param {Blob} content @param {string} name */
export function download(content, name) {
  const href = URL.createObjectURL(content);
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Returns a data URL of a drawing, with the page's styles written into it. @param {SVGElement} svg */
export function svgUrl(svg) {
  const copy = /** @type {SVGElement} */ (svg.cloneNode(true));
  const copies = copy.querySelectorAll("*");
  svg.querySelectorAll("*").forEach((part, i) => {
    const style = getComputedStyle(part);
    for (const name of part instanceof SVGTextElement ? [...PAINT, ...LETTERING] : PAINT)
      /** @type {SVGElement} */ (copies[i]).style.setProperty(name, style.getPropertyValue(name));
  });
  copy.style.background = getComputedStyle(svg).getPropertyValue("--paper");
  copy.setAttribute("width", String(svg.clientWidth));
  copy.setAttribute("height", String(svg.clientHeight));
  return `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(copy))}`;
}

/** @param {() => string} title @param {() => Promise<string> | string} asSvgUrl */
export function saveButtons(title, asSvgUrl) {
  const button = (format = "") => {
    const onclick = async () => {
      const url = await asSvgUrl();
      const content = await (format === "PNG" ? asPng(url) : (await fetch(url)).blob());
      download(content, `${title()}.${format.toLowerCase()}`);
    };
    return make("button", { onclick, ariaLabel: `Save as ${format}` }, format);
  };
  return make("span", { className: "diet-save" }, button("SVG"), button("PNG"));
}

/** @param {string} src */
async function asPng(src) {
  const image = make("img", { src });
  await image.decode();
  const canvas = new OffscreenCanvas(PNG_SCALE * image.width, PNG_SCALE * image.height);
  const context = /** @type {OffscreenCanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.fillStyle = "white";
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}
