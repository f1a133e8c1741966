// From a clicked element to a CSS selector that should survive small changes to the page.

// Names with long numbers in them are usually made by a build tool, or belong to one record.
const lasting = (name) => !/\d{3}|^css-|^sc-|^jsx-/.test(name);

export function matches(root, selector) {
  try {
    return [...root.querySelectorAll(selector)];
  } catch {
    return []; // XPath, or CSS that is still being typed.
  }
}

function names(node) {
  const tag = CSS.escape(node.localName);
  const classes = [...node.classList].filter(lasting).map((name) => `${tag}.${CSS.escape(name)}`);
  const marked = ["itemprop", "data-testid", "rel"].filter((name) => /^[\w-]+$/.test(node.getAttribute(name) ?? ""));
  return [...marked.map((name) => `${tag}[${name}="${node.getAttribute(name)}"]`), ...classes, tag];
}

function position(node) {
  const alike = [...node.parentElement.children].filter((each) => each.localName === node.localName);
  return CSS.escape(node.localName) + (alike.length > 1 ? `:nth-of-type(${alike.indexOf(node) + 1})` : "");
}

/** A selector that finds only this element inside `root`, which is the document or a record. */
export function selectorOf(node, root = node.ownerDocument) {
  const inRecord = root !== node.ownerDocument;
  const ids = node.id && lasting(node.id) && !inRecord ? [`#${CSS.escape(node.id)}`] : [];
  const only = [...ids, ...names(node)].find((selector) => matches(root, selector).length === 1);
  if (only) return only;
  const parent = node.parentElement;
  const step = names(node).find((selector) => matches(parent, `:scope > ${selector}`).length === 1) ?? position(node);
  return parent === root ? `> ${step}` : `${selectorOf(parent, root)} > ${step}`;
}

/** A selector for the repeated element that this one is part of: the one with the most siblings like it. */
export function recordsAround(clicked) {
  let best = null;
  for (let node = clicked; node?.parentElement && node.localName !== "body"; node = node.parentElement) {
    if (["td", "th"].includes(node.localName)) continue;
    const counted = names(node).map((selector) => ({ node, selector, count: matches(node.parentElement, `:scope > ${selector}`).length }));
    const most = Math.max(...counted.map(({ count }) => count));
    // A class that most siblings share is better than the bare tag, which also fits advertisements.
    const found = counted.find(({ count }) => count > 1 && count >= most * 0.6);
    const weight = found && found.count * (found.selector === node.localName && !["li", "tr", "article"].includes(node.localName) ? 0.5 : 1);
    if (found && weight >= (best?.weight ?? 0)) best = { ...found, weight };
  }
  if (!best) return selectorOf(clicked);
  const { node, selector, count } = best;
  return matches(node.ownerDocument, selector).length === count ? selector : `${selectorOf(node.parentElement)} > ${selector}`;
}

/** A name, a selector and a type for the field that this element of a record holds. */
export function fieldAt(node, record) {
  const select = node === record ? "." : selectorOf(node, record);
  if (node.localName === "img") return { name: "image", select: `${select}::attr(src)`, type: "url" };
  const isPrice = /^\D{0,4}[$€£¥₹]\s?\d|\d\s?[$€£¥₹]\D{0,4}$/.test(node.textContent.trim());
  const hint = node.getAttribute("itemprop") ?? [...node.classList].find(lasting)?.split(/__|--/).at(-1);
  const name = isPrice ? "price" : (hint ?? (/^(h\d|a)$/.test(node.localName) ? "title" : "text"));
  return { name: name.toLowerCase().replace(/\W+/g, "_"), select, type: isPrice ? "price" : undefined };
}
