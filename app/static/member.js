// Who this page is in a live class. See room/room.py.

import { keep, kept, randomId } from "./kept.js";

const STORED = "diet-lab-member";

let member = "";

/** @returns {Record<string, string>} */
export const classHeaders = () => ({
  ...(member && { "X-Diet-Member": member }),
  ...(kept.key && { "X-Diet-Key": kept.key }),
});

/** The id belongs to the browser, so that a student who opens two tabs counts once. */
export function joinClass() {
  try {
    member = localStorage.getItem(STORED) ?? randomId();
    localStorage.setItem(STORED, member);
  } catch {
    member = kept.id; // a frame may be denied storage
  }
  addEventListener("hashchange", () => takeKey() && location.reload());
}

/** Moves the instructor's key out of the address bar, which a projector shows. */
function takeKey() {
  const [, key] = location.hash.match(/^#key=([\w-]+)$/) ?? [];
  if (!key) return false;
  keep({ key });
  history.replaceState(null, "", "#tab=room");
  return true;
}

takeKey();
