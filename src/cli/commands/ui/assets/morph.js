// Changes the page in place, so that an update disturbs neither the focus nor what someone is typing or has unfolded.

/**
 * @param {string} html one element, from the server's escaping templates
 * @returns {Element}
 */
export function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content.firstElementChild ?? document.createElement("div");
}

/**
 * Makes `shown` like `wanted`, which is of the same kind and is used up.
 * @param {Node} shown
 * @param {Node} wanted
 */
export function morph(shown, wanted) {
  if (shown === wanted || shown.isEqualNode(wanted)) return;
  if (!(shown instanceof Element && wanted instanceof Element)) {
    shown.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  if (shown instanceof HTMLInputElement && shown.type === "search" && shown !== document.activeElement) {
    shown.value = shown.defaultValue;
  }
  morphChildren(shown, [...wanted.childNodes]);
}

/**
 * A child with an id is matched by that, and any other by its position.
 * @param {Element} parent
 * @param {Node[]} wanted these may be its children already
 */
export function morphChildren(parent, wanted) {
  const ids = new Set(wanted.map(idOf));
  /** @type {Map<string, Node>} */
  const byId = new Map();
  for (const child of [...parent.childNodes]) {
    const id = idOf(child);
    if (id && ids.has(id)) byId.set(id, child);
    else if (id) child.remove();
  }
  let next = parent.firstChild;
  for (const child of wanted) {
    const isAlike = next?.nodeName === child.nodeName && !idOf(next);
    const match = idOf(child) ? byId.get(idOf(child)) : isAlike ? next : null;
    if (match) morph(match, child);
    if (match && match === next) next = next.nextSibling;
    else parent.insertBefore(match ?? child, next);
  }
  while (next) {
    const surplus = next;
    next = next.nextSibling;
    surplus.remove();
  }
}

/**
 * @param {Node} node
 * @returns {string}
 */
function idOf(node) {
  return node instanceof Element ? (node.getAttribute("id") ?? "") : "";
}
