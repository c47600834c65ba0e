// Take a photo: with the webcam where the browser allows it, and else with the phone's own camera.

import { box, make } from "../../figures/static/dom.js";

const ADVICE =
  "Take about twelve photos of one thing, each from another side or distance. " +
  "Half are trained on, and the others test the result.";
const NO_WEBCAM =
  "The page may not use a webcam here, so each photo opens your camera or your files.";

/** @param {(photos: File[]) => void} onTaken */
export function cameraButton(onTaken) {
  const host = make("span");
  host.append(make("button", { onclick: () => openCamera(host, onTaken) }, "Take a photo"));
  return host;
}

/** @param {HTMLElement} host @param {(photos: File[]) => void} onTaken */
async function openCamera(host, onTaken) {
  /** @type {File[]} */
  const photos = [];
  const video = make("video", { autoplay: true, playsInline: true, muted: true, hidden: true });
  const input = make("input", { type: "file", accept: "image/*", hidden: true });
  input.setAttribute("capture", "environment");
  const [advice, taken] = [make("p", {}, ADVICE), box("diet-picker")];
  const shutter = make("button", { onclick: () => input.click(), autofocus: true }, "Take one");
  const use = make("button", { disabled: true }, "Use the photos");
  const cancel = make("button", { onclick: () => dialog.close() }, "Cancel");
  const dialog = make("dialog", { className: "diet-camera", ariaLabel: "Take a photo" });
  dialog.append(advice, video, input, taken, box("diet-buttons", shutter, use, cancel));

  const add = (/** @type {Blob | null | undefined} */ photo) => {
    if (!photo) return;
    // A phone gives every photo the same name.
    photos.push(new File([photo], `photo ${photos.length + 1}.jpg`));
    const image = make("img", { src: URL.createObjectURL(photo), alt: `Photo ${photos.length}` });
    image.onload = () => URL.revokeObjectURL(image.src);
    taken.append(image);
    Object.assign(use, { disabled: false, textContent: `Use the photos (${photos.length})` });
  };
  input.onchange = () => {
    add(input.files?.[0]);
    input.value = "";
  };
  use.onclick = () => {
    dialog.close();
    onTaken(photos);
  };
  dialog.onclose = () => dialog.remove();
  // After Back it would be out of sight, and still block the page and film.
  addEventListener("popstate", () => dialog.close(), { once: true });
  host.append(dialog);
  dialog.showModal();

  // Browsers offer a webcam only on HTTPS and localhost.
  const constraints = { video: { facingMode: "environment" } };
  const stream = await navigator.mediaDevices?.getUserMedia(constraints).catch(() => null);
  if (!stream) return advice.append(` ${NO_WEBCAM}`);
  const release = () => stream.getTracks().forEach((track) => track.stop());
  if (!dialog.open) return release();
  dialog.addEventListener("close", release);
  Object.assign(video, { srcObject: stream, hidden: false });
  shutter.onclick = () => {
    const canvas = make("canvas", { width: video.videoWidth, height: video.videoHeight });
    canvas.getContext("2d")?.drawImage(video, 0, 0);
    canvas.toBlob(add, "image/jpeg", 0.92);
  };
}
