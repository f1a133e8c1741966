// Applies seeded edits to the loaded page, one at a time. Chromium's rendering decides whether a reader
// would notice each. Returns the page's source and, for each edit, the range of the source that it replaces.
({ seed, editCount }) => {
  let state = seed;
  const randomIndex = (length) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * length);
  };
  const choose = (items) => items[randomIndex(items.length)];
  const selectAll = (selector) => [...document.querySelectorAll(selector)];
  const isVisible = (element) => element.checkVisibility({ visibilityProperty: true, opacityProperty: true });

  // Scripts are off only for safety. A reader has them on, and does not see <noscript>.
  selectAll("noscript").forEach((element) => element.remove());
  const textNodes = [];
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode;
    const parent = node.parentElement;
    if (node.data.trim() && isVisible(parent) && !parent.closest("svg, math, textarea, select, iframe")) {
      textNodes.push(node);
    }
  }
  // A timestamp such as "3 days ago" may advance without an event.
  const numberNodes = textNodes.filter((node) => /\d/.test(node.data) && !/ ago\b/i.test(node.parentNode.textContent));
  const sentenceNodes = textNodes.filter((node) => /\w \w/.test(node.data));
  const elements = selectAll("body *");
  const links = selectAll("a[href]").filter((link) => isVisible(link) && /^(https?:|\/)/.test(link.getAttribute("href")));
  const items = selectAll("li, p").filter((item) => isVisible(item) && item.innerText.trim());
  const headings = selectAll("h1, h2, h3, h4").filter((heading) => isVisible(heading) && !heading.closest("a, p"));
  const images = selectAll("img[alt]").filter(isVisible);

  const undoSteps = [];
  const setText = (node, text) => {
    const oldText = node.data;
    undoSteps.push(() => (node.data = oldText));
    node.data = text;
  };
  const setAttribute = (element, name, value) => {
    const oldValue = element.getAttribute(name);
    undoSteps.push(() => (oldValue === null ? element.removeAttribute(name) : element.setAttribute(name, oldValue)));
    element.setAttribute(name, value);
  };
  const insertNode = (node, parent, next = null) => {
    const [oldParent, oldNext] = [node.parentNode, node.nextSibling];
    undoSteps.push(() => (oldParent ? oldParent.insertBefore(node, oldNext) : node.remove()));
    parent.insertBefore(node, next);
  };
  const createElement = (tag, textContent = "") => Object.assign(document.createElement(tag), { textContent });
  const wrapText = (node, tag) => {
    const wrapper = createElement(tag);
    insertNode(wrapper, node.parentNode, node);
    insertNode(node, wrapper);
    return wrapper;
  };
  const applyStyle = (element, declaration) => {
    if (randomIndex(2)) {
      setAttribute(element, "style", `${element.getAttribute("style") ?? ""};${declaration}`);
    } else {
      setAttribute(element, "class", `${element.className} edited-state`);
      insertNode(createElement("style", `${element.localName}.edited-state { ${declaration} }`), document.head);
    }
  };
  const isStruck = (node) => {
    const parent = node.parentElement;
    return !!parent && (getComputedStyle(parent).textDecorationLine.includes("line-through") || isStruck(parent));
  };
  const listItemTexts = (list) => JSON.stringify([...list.children].map((item) => item.textContent.replace(/\s/g, "")).sort());

  // Each edit returns false if it does not apply. `node` is a visible text node.
  const noticeableEdits = {
    digit: () => {
      const node = choose(numberNodes);
      return !!node && setText(node, node.data.replace(/\d/, (digit) => (+digit + 1) % 10));
    },
    negation: () => {
      const node = choose(sentenceNodes);
      return !!node && setText(node, node.data.replace(/(\w) (\w)/, "$1 not $2"));
    },
    "swapped values": () => {
      const index = randomIndex(numberNodes.length);
      const [first, second] = [numberNodes[index], numberNodes[index + 1 + randomIndex(3)]];
      if (!second) return false;
      let ancestor = first.parentElement;
      while (!ancestor.contains(second)) ancestor = ancestor.parentElement;
      const [firstText, oldItems] = [first.data, listItemTexts(ancestor)];
      setText(first, second.data);
      setText(second, firstText);
      // Swapping all that tells two items of one unordered list apart only reorders the list.
      return !(ancestor.matches("ul, tbody, [role=list]") && listItemTexts(ancestor) === oldItems);
    },
    "move under another heading": () => {
      const [item, heading] = [choose(items), choose(headings)];
      if (!item || !heading || item.contains(heading) || heading.closest("li")) return false;
      insertNode(item, heading.parentNode, heading.nextSibling === item ? item.nextSibling : heading.nextSibling);
    },
    "strike-out": (node) =>
      randomIndex(2) ? wrapText(node, choose(["del", "s"])) : applyStyle(node.parentElement, "text-decoration: line-through"),
    "link target": () => {
      const link = choose(links);
      return !!link && setAttribute(link, "href", link.getAttribute("href").replace(/([?#]|$)/, "-2027$1"));
    },
    "hidden state": (node) => {
      if (node.parentElement === document.body) return false;
      if (!randomIndex(3)) return setAttribute(node.parentElement, "hidden", "");
      applyStyle(node.parentElement, choose(["display: none", "visibility: hidden"]));
    },
    "image description": () => {
      const image = choose(images);
      return !!image && setAttribute(image, "alt", `${image.alt} (sold out)`);
    },
  };
  const unnoticeableEdits = {
    "attribute order": () => {
      const element = choose(elements.filter((candidate) => candidate.attributes.length > 1));
      if (!element) return false;
      const reverseAttributes = () =>
        [...element.attributes].reverse().forEach((attribute) => element.setAttributeNode(element.removeAttributeNode(attribute)));
      reverseAttributes();
      undoSteps.push(reverseAttributes);
    },
    "white space": (node) => setText(node, node.data.replace(/ /g, " \n\t ")),
    script: () => {
      const script = choose(selectAll("script"));
      if (script?.firstChild) return setText(script.firstChild, `window.token = ${randomIndex(1e9)};`);
      insertNode(createElement("script", `window.token = ${randomIndex(1e9)};`), document.body);
    },
    comment: (node) => insertNode(document.createComment(` ${randomIndex(1e9)} `), node.parentNode, node),
    "class name": () => {
      const element = choose(elements.filter((candidate) => candidate.classList.length && isVisible(candidate)));
      return !!element && setAttribute(element, "class", `${element.getAttribute("class").trim()}-${randomIndex(1e6)}`);
    },
    "tracking parameter": () => {
      const link = choose(links);
      if (!link) return false;
      const [address, ...fragment] = link.getAttribute("href").trim().split("#");
      const parameter = `${choose(["utm_source", "utm_campaign", "fbclid", "gclid"])}=${randomIndex(1e9)}`;
      setAttribute(link, "href", [address + (address.includes("?") ? "&" : "?") + parameter, ...fragment].join("#"));
    },
    "inline wrapper": (node) => wrapText(node, "span"),
  };

  const observePage = () =>
    JSON.stringify([
      document.body.innerText.replace(/\s+/g, " ").trim(),
      links.map((link) => link.getAttribute("href").trim().replace(/[?&](utm_\w+|fbclid|gclid)=\d+(?=#|$)/, "")),
      images.map((image) => image.alt),
    ]);
  const serializePage = () => (document.compatMode === "BackCompat" ? "" : "<!doctype html>") + document.documentElement.outerHTML;

  const kinds = Object.entries({ ...noticeableEdits, ...unnoticeableEdits });
  const [source, observation, edits] = [serializePage(), observePage(), []];
  for (let attempt = 0; textNodes.length && edits.length < editCount && attempt < editCount * 2; attempt++) {
    const [kind, applyEdit] = kinds[attempt % kinds.length];
    const node = choose(textNodes);
    const [wasStruck, isNoticeable] = [isStruck(node), kind in noticeableEdits];
    // An edit counts only if the rendering agrees with its kind.
    if (applyEdit(node) !== false && (observePage() !== observation || isStruck(node) !== wasStruck) === isNoticeable) {
      const edited = serializePage();
      const limit = Math.min(source.length, edited.length);
      let [prefixLength, suffixLength] = [0, 0];
      while (prefixLength < limit && source[prefixLength] === edited[prefixLength]) prefixLength++;
      while (suffixLength < limit - prefixLength && source.at(-1 - suffixLength) === edited.at(-1 - suffixLength)) suffixLength++;
      const replacement = edited.slice(prefixLength, edited.length - suffixLength);
      if (edited !== source) {
        edits.push({ kind, isNoticeable, start: prefixLength, end: source.length - suffixLength, replacement });
      }
    }
    while (undoSteps.length) undoSteps.pop()();
  }
  return JSON.stringify({ source, edits });
};
