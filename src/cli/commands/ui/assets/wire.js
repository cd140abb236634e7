// Talks to `echelon ui`: the token, the stream of a screen's parts, and requests.

const TOKEN = "echelon-token";
/** The server sends a heartbeat every 5 s. */
const SILENCE_MS = 15000;
const RETRY_MS = 1000;

/**
 * Every part of a screen in order, as its id and its HTML. One without HTML has not changed.
 * @typedef {{title: string, parts: [string, string | null][]}} Update
 */

/** The server's own words for why it said no. */
export class Refusal extends Error {}

/** For a browser that allows no storage. */
let tokenOfThisTab = "";

/**
 * Moves the token from the URL into this origin's storage, so that a copied link holds no secret.
 * @returns {boolean} whether there was one
 */
export function takeToken() {
  const token = /^#token=([\w-]+)$/.exec(location.hash)?.[1];
  if (!token) return false;
  tokenOfThisTab = token;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    localStorage.setItem(TOKEN, token);
  } catch {
    // Then only this tab has it.
  }
  return true;
}

/** @returns {string} */
function token() {
  try {
    return localStorage.getItem(TOKEN) ?? tokenOfThisTab;
  } catch {
    return tokenOfThisTab;
  }
}

/**
 * @param {string} url
 * @param {RequestInit} request
 * @param {string} accept
 * @returns {Promise<Response>}
 */
async function call(url, request, accept) {
  const response = await fetch(url, {
    ...request,
    headers: { accept, "x-echelon-token": token() },
    redirect: "manual",
  });
  if (response.ok) return response;
  // A proxy answers with a page of its own, or sends one to its sign-in.
  const isOurs = response.headers.get("content-type")?.startsWith("text/plain");
  throw isOurs ? new Refusal(await response.text()) : new Error(`HTTP ${response.status}`);
}

/**
 * @param {string} path
 * @param {string | URLSearchParams} fields
 * @returns {Promise<string>}
 */
export async function post(path, fields) {
  return (await call(path, { method: "POST", body: new URLSearchParams(fields) }, "text/html")).text();
}

/**
 * Follows a screen until `stop` says so, and connects again whenever the stream ends.
 * An EventSource cannot send a header, so this reads the events itself.
 * @param {string} url
 * @param {AbortSignal} stop
 * @param {(update: Update) => void} onUpdate
 * @param {(error: unknown) => void} onTrouble
 */
export async function follow(url, stop, onUpdate, onTrouble) {
  while (!stop.aborted) {
    const attempt = new AbortController();
    const giveUp = () => attempt.abort();
    let watchdog = setTimeout(giveUp, SILENCE_MS);
    stop.addEventListener("abort", giveUp);
    try {
      const response = await call(url, { signal: attempt.signal }, "text/event-stream");
      const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
      let unfinished = "";
      for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
        clearTimeout(watchdog);
        watchdog = setTimeout(giveUp, SILENCE_MS);
        const lines = chunk.value.split("\n");
        lines[0] = unfinished + lines[0];
        unfinished = lines.pop() ?? "";
        for (const line of lines) {
          if (line.startsWith("data:") && !stop.aborted) onUpdate(JSON.parse(line.slice("data:".length)));
        }
      }
      throw new Error("the stream has ended");
    } catch (error) {
      if (!stop.aborted) onTrouble(error);
    }
    clearTimeout(watchdog);
    stop.removeEventListener("abort", giveUp);
    giveUp();
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
