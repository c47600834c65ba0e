// Requests to the server: actions, uploads, and the poll that fills the store. See routes.py.

import { keep, kept, randomId } from "./kept.js";
import { classHeaders } from "./member.js";
import { withParts } from "./parts.js";
import { playbacksWith } from "./phases.js";
import { store } from "./state.js";
import { download, mayMove } from "./viewer.js";

const RETRY_MS = 1000;
const PROXY_WITHOUT_SERVER = [502, 503, 504];
const WORK_IS_GONE =
  "The server has restarted, or you were away for an hour, so your uploads and runs are gone. " +
  "Your settings are still here.";

class Refusal extends Error {}
class NoAnswer extends Error {}

/** @param {string} path @param {BodyInit} body */
async function post(path, body) {
  const headers = { "X-Diet-Visitor": kept.id, ...classHeaders() };
  const request = { method: "POST", headers, body };
  const response = await fetch(`lab/${path}`, request).catch(() => null);
  // Reading the answer is part of the attempt, since it may be cut short.
  const content = await response?.blob().catch(() => null);
  const isThere = response && content && !PROXY_WITHOUT_SERVER.includes(response.status);
  const connection = !isThere ? "offline" : response.status === 401 ? "logged out" : "online";
  if (connection !== store.get().connection) store.update({ connection });
  if (!isThere || connection !== "online")
    throw new NoAnswer("The server did not answer. Try again.");
  if (response.status === 410) startAnew();
  const name = response.headers.get("X-File-Name");
  if (name) return { file: new File([content], decodeURIComponent(name)) };
  const answer = await new Response(content).json().catch(() => ({}));
  if (response.ok) return answer;
  throw new Refusal(answer.refusal ?? `The server could not do that (error ${response.status}).`);
}

// Reloads under a new id once the visitor's work is deleted, here or in a copy of this tab.
function startAnew() {
  const notice = "Your uploads and runs are deleted.";
  addEventListener("pagehide", () =>
    keep({ id: randomId(), form: undefined, drafts: undefined, session: "", notice }),
  );
  location.reload();
}

/** Retries, so the request must be safe to repeat. @param {string} path @param {BodyInit} body */
export async function postUntilAnswered(path, body) {
  for (;;) {
    try {
      return await post(path, body);
    } catch (error) {
      if (!(error instanceof NoAnswer)) throw error;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

/** @param {{action: string, arguments?: object}} request @param {typeof post} send */
export async function act(request, send = post) {
  try {
    const { file, fragment } = await send("do", JSON.stringify(request));
    if (fragment) location.hash = fragment;
    if (file) download(file, file.name);
    return true;
  } catch (error) {
    store.update({ message: { warning: /** @type {Error} */ (error).message } });
    return false;
  } finally {
    refresh();
  }
}

/** @type {Record<string, Map<string, unknown>>} */
const partsByTab = {};
/** @type {Promise<void> | undefined} */
let waiting;
let underWay = Promise.resolve();
let timer = 0;
/** @type {string | undefined} */
let session;

/** Resolves once the store has an answer that was asked for after this call. */
export function refresh() {
  clearTimeout(timer);
  waiting ??= underWay.then(() => {
    waiting = undefined;
    return (underWay = poll());
  });
  return waiting;
}

async function poll() {
  const { place } = store.get();
  const held = new Map(Object.values(partsByTab).flatMap((parts) => [...parts]));
  let pause = RETRY_MS;
  try {
    const answer = await post("state", JSON.stringify({ place, have: [...held.keys()] }));
    const parts = new Map();
    const panels = { ...store.get().panels, ...withParts(answer.panels, held, parts) };
    partsByTab[place.tab] = parts;
    const sessions = store.get().sessions + Number((session ??= answer.session) !== answer.session);
    session = answer.session;
    const isLost = Boolean(kept.session) && kept.session !== answer.session;
    keep({
      session: answer.hasWork ? answer.session : "",
      ...(isLost && { notice: WORK_IS_GONE }),
    });
    const playbacks = playbacksWith(store.get(), panels, mayMove());
    const message = isLost ? { warning: WORK_IS_GONE } : store.get().message;
    store.update({ panels, playbacks, message, upload: answer.upload, sessions });
    pause = 1000 * answer.pause;
  } catch (error) {
    if (error instanceof Refusal) store.update({ message: { warning: error.message } });
    else if (!(error instanceof NoAnswer)) reportError(error);
  }
  clearTimeout(timer);
  timer = window.setTimeout(refresh, pause);
}
