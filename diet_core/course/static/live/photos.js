// Reads a visitor's own picture files. They stay in this tab's memory, and are sent nowhere.
/** @import { Picture } from "./types.js" */

const THUMBNAIL_SIDE = 96;

/** Returns a photo upright and on white, with no side longer than `side`. @param {Blob} photo */
export async function drawn(photo, side = THUMBNAIL_SIDE) {
  const image = await createImageBitmap(photo);
  const scale = Math.min(1, side / Math.max(image.width, image.height));
  const [width, height] = [image.width, image.height].map((size) => Math.ceil(size * scale));
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  Object.assign(context, { fillStyle: "white", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, width, height);
  context.drawImage(image, 0, 0, width, height);
  image.close();
  return context;
}

/**
 * Returns the pictures with these files added, and a sentence on each file that was left out.
 * @param {Picture[]} earlier @param {File[]} files @param {number} most
 */
export async function withPhotos(earlier, files, most) {
  const pictures = [...earlier];
  const notices = [];
  for (const [place, file] of files.entries()) {
    if (pictures.length === most) {
      notices.push(
        `A run takes at most ${most} pictures, so ${files.length - place} are left out.`,
      );
      break;
    }
    const source = (await drawn(file).catch(() => undefined))?.canvas.toDataURL();
    const isCopy = pictures.some((picture) => picture.source === source);
    if (!source) notices.push(`This browser cannot read ${file.name}. Save it as JPEG or PNG.`);
    else if (isCopy) notices.push(`The picture in ${file.name} is here already.`);
    else pictures.push({ name: file.name, source, photo: new Blob([await file.arrayBuffer()]) });
  }
  return { pictures, notices };
}
