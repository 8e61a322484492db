// Building and updating elements. Strings only ever become text nodes, so markup in them stays text.

/** @typedef {Node | string | null} Child */

/**
 * @param {string} spec a tag name, then its classes, joined by dots
 * @param {Child[]} children
 */
export function element(spec, ...children) {
  const [tag = "div", ...classes] = spec.split(".");
  const made = document.createElement(tag);
  if (classes.length) made.className = classes.join(" ");
  made.append(...children.filter((child) => child !== null));
  return made;
}

/**
 * @param {string} selector
 * @param {ParentNode} [within]
 */
export function find(selector, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`the page lacks ${selector}`);
  return found;
}

/**
 * Changes only what differs, so that focus and selected text survive each update.
 * @param {Node} parent
 * @param {Node[]} wanted
 */
export function show(parent, wanted) {
  wanted.forEach((next, index) => {
    const current = parent.childNodes[index];
    if (!current) parent.appendChild(next);
    else if (current.cloneNode().isEqualNode(next.cloneNode())) show(current, [...next.childNodes]);
    else current.replaceWith(next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild?.remove();
}

/**
 * One row of a description list.
 * @param {string} term
 * @param {Child[]} details
 */
export function fact(term, ...details) {
  return element("div.line.item", element("dt.muted", term), element("dd", ...details));
}
