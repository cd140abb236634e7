// The server draws everything. This puts its parts into the page, and passes on what the user does.

import { morph, morphChildren, parse } from "./morph.js";
import { follow, post, Refusal, takeToken } from "./wire.js";

const TYPING_MS = 150;
const TOAST_MS = 5000;

const main = element("main");
const trouble = element("#trouble");
const dialog = /** @type {HTMLDialogElement} */ (element("dialog"));

let stream = new AbortController();
let typing = 0;
let toastEnds = 0;
/** Counts the dialog's requests, so that a late answer does not replace a newer one. */
let asked = 0;

/**
 * @param {string} selector
 * @returns {HTMLElement}
 */
function element(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/**
 * Follows the screen of the present URL.
 * @param {boolean} isNew it is another screen, and not the same one with another filter
 */
function connect(isNew) {
  stream.abort();
  stream = new AbortController();
  let mustArrive = isNew;
  /** @param {import("./wire.js").Update} update */
  const show = (update) => {
    if (mustArrive) main.replaceChildren();
    draw(update);
    if (mustArrive) {
      scrollTo(0, 0);
      main.focus({ preventScroll: true });
    }
    mustArrive = false;
  };
  follow(location.href, stream.signal, show, showTrouble);
}

/** @param {import("./wire.js").Update} update */
function draw({ title, parts }) {
  const wanted = [];
  for (const [id, html] of parts) {
    const part = html === null ? document.getElementById(id) : parse(html);
    if (part && id === "top") morph(element("#top"), part);
    else if (part) wanted.push(part);
  }
  morphChildren(main, wanted);
  document.title = title;
  trouble.textContent = "";
  document.body.classList.remove("stale");
}

/** @param {unknown} error */
function showTrouble(error) {
  const lost =
    "The page has lost echelon ui, so what you see may be out of date. It keeps trying. " +
    "Check that echelon ui still runs or, behind a sign-in, reload.";
  const text = error instanceof Refusal ? error.message : lost;
  if (trouble.textContent !== text) trouble.textContent = text;
  document.body.classList.add("stale");
}

/** @param {string} text */
function toast(text) {
  element("#toast").textContent = text;
  clearTimeout(toastEnds);
  toastEnds = setTimeout(() => element("#toast").replaceChildren(), TOAST_MS);
}

/**
 * @param {string} url
 * @param {boolean} isNew
 */
function go(url, isNew) {
  clearTimeout(typing);
  history.pushState(null, "", url);
  connect(isNew);
}

/**
 * @param {HTMLFormElement} form
 * @returns {URLSearchParams} its fields that are not empty
 */
function fieldsOf(form) {
  return new URLSearchParams([...new FormData(form)].flatMap(([name, value]) => (value ? [[name, `${value}`]] : [])));
}

/** @param {HTMLFormElement} form */
function filter(form) {
  const url = new URL(form.dataset.filters ?? "", document.baseURI);
  url.search = fieldsOf(form).toString();
  history.replaceState(null, "", url);
  connect(false);
}

/**
 * @param {string} title
 * @param {string} text
 * @returns {Element} a dialog in the script's own words
 */
function notice(title, text) {
  const box = parse(
    '<div id="notice"><h2 id="dialog-title"></h2><p role="status"></p>' +
      '<div class="buttons"><button type="button" data-close data-first>Close</button></div></div>',
  );
  box.querySelector("h2")?.append(title);
  box.querySelector("p")?.append(text);
  return box;
}

/** @param {Element} content */
function showDialog(content) {
  morphChildren(dialog, [content]);
  if (!dialog.open) dialog.showModal();
  if (content.isConnected) /** @type {HTMLElement | null} */ (dialog.querySelector("[data-first]"))?.focus();
}

/**
 * Shows what a request would do. Nothing is sent to the cluster.
 * @param {string | URLSearchParams} fields
 */
async function ask(fields) {
  const number = ++asked;
  if (!dialog.open) showDialog(notice("One moment", "Finding out what this would do."));
  const answer = await post("ask", fields).then(parse, (error) =>
    notice("Nothing was sent", error instanceof Refusal ? error.message : "The page has lost echelon ui."),
  );
  if (number === asked && dialog.open) showDialog(answer);
}

/** @param {URLSearchParams} fields */
async function act(fields) {
  const number = ++asked;
  showDialog(notice("Waiting for the controller", "Closing this does not take the request back."));
  const unknown = "The connection broke, so the request may or may not be stored. The rollout's history will tell.";
  const answer = await post("act", fields).then(parse, (error) =>
    notice("Not confirmed", error instanceof Refusal ? error.message : unknown),
  );
  // An answer is never dropped, even if its dialog has been closed.
  if (number === asked || !dialog.open) showDialog(answer);
  else toast([...answer.querySelectorAll("h2, p")].map((line) => line.textContent).join(". "));
}

/** @param {MouseEvent} event */
function onClick(event) {
  const target = event.target instanceof Element && event.target.closest("a, button, .cells > i");
  if (!(target instanceof HTMLElement)) return;
  const { ask: question, steer, close, stay } = target.dataset;
  const opensElsewhere = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (question !== undefined) ask(question);
  else if (steer !== undefined) post("simulation", steer).then(toast, (error) => toast(error.message));
  else if (close !== undefined) dialog.close();
  else if (target.id === "skip") main.focus();
  else if (target.localName === "i") go(`clusters/${encodeURIComponent(target.title)}`, true);
  else if (target instanceof HTMLAnchorElement && !target.target && !opensElsewhere) {
    event.preventDefault();
    go(target.href, stay === undefined);
  }
}

document.addEventListener("click", onClick);

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (dialog.contains(form)) act(fieldsOf(form));
  else filter(form);
});

main.addEventListener("input", (event) => {
  const { form } = /** @type {HTMLInputElement} */ (event.target);
  clearTimeout(typing);
  if (form) typing = setTimeout(() => filter(form), TYPING_MS);
});

dialog.addEventListener("change", (event) => {
  const control = /** @type {HTMLInputElement} */ (event.target);
  if (control.form && control.closest("#options")) ask(fieldsOf(control.form));
});

// The button that opened the dialog is often gone by now, and the focus must not go with it.
dialog.addEventListener("close", () => {
  if (!main.contains(document.activeElement)) main.focus({ preventScroll: true });
});

document.addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  const isTyping = event.target instanceof HTMLInputElement || dialog.open;
  if (event.key === "/" && !isTyping && !event.ctrlKey && !event.metaKey && search instanceof HTMLInputElement) {
    event.preventDefault();
    search.focus();
  }
});

// A browser allows one server six connections, so a tab that nobody sees gives its own back.
document.addEventListener("visibilitychange", () => (document.hidden ? stream.abort() : connect(false)));

// Pasting a newer token into the same tab comes this way too.
addEventListener("popstate", () => {
  takeToken();
  dialog.close();
  connect(true);
});

takeToken();
connect(false);
