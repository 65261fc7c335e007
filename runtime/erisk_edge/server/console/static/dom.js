// DOM construction and patching. Strings become text nodes, never markup.

const flattenChildren = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

function populateElement(node, attributes, children) {
  node.handlers = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = node.handlers[name] = value;
    else if (value === true) node.setAttribute(name, "");
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...flattenChildren(children));
  return node;
}

/** Hyperscript: `h("p.muted.small", { title: "…" }, "text", node)`. Null and false children are omitted. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return populateElement(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

export function createSvgElement(tag, attributes = {}, ...children) {
  return populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** `aria-disabled` blocks pointer clicks and, unlike `disabled`, keeps the focus. A keyboard click has `detail` 0. */
export function createButton(selector, label, onClick, attributes = {}) {
  const onclick = (event) => {
    if (event.detail === 0 || event.currentTarget.ariaDisabled !== "true") onClick(event);
  };
  return h(`button${selector}`, { type: "button", onclick, ...attributes }, label);
}

// Enhanced spell checking sends the input to the browser vendor, and autocomplete stores it on disk.
export const PRIVATE_INPUT = { spellcheck: "false", autocomplete: "off" };

/** A controlled input: `onInput(value)` must update the state that `value` comes from. */
export function createInput(value, onInput, attributes = {}) {
  const onrender = (input) => {
    if (input.value !== value) input.value = value;
  };
  return h("input", { ...PRIVATE_INPUT, onrender, oninput: (event) => onInput(event.target.value), ...attributes });
}

export function createForm(selector, onSubmit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    onSubmit(event.target);
  };
  return h(`form${selector}`, { onsubmit }, children);
}

export const findByKey = (key) => document.querySelector(`[data-key="${CSS.escape(key)}"]`);

const getPatchKey = (node) => `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0]}`;

function patchNode(node, template) {
  if (node instanceof Text) {
    if (node.data !== template.data) node.data = template.data;
    return node;
  }
  // The browser owns `open`, on <details> and <dialog>.
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && !template.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of template.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  for (const name of Object.keys({ ...node.handlers, ...template.handlers })) node[name] = template.handlers[name];
  node.handlers = template.handlers;
  patchChildren(node, [...template.childNodes]);
  return node;
}

/**
 * Updates the children of `parent` to match `templates`, reusing nodes with the same tag and `data-key` or first class.
 * The focused element is never detached, which would reset its caret and close the virtual keyboard.
 */
export function patchChildren(parent, templates) {
  const unmatched = Map.groupBy(parent.childNodes, getPatchKey);
  const children = flattenChildren(templates).map((template) => {
    const node = unmatched.get(getPatchKey(template))?.shift();
    return node ? patchNode(node, template) : template;
  });
  for (const node of [...unmatched.values()].flat()) node.remove();
  let cursor = parent.firstChild;
  for (const child of children) {
    if (child === cursor || child.contains(document.activeElement)) cursor = child.nextSibling;
    else parent.insertBefore(child, cursor);
  }
}

const TOAST_DURATION_MS = 6000;

/** Shows `text` temporarily in an ARIA live region. Toasts stack, so that one never hides another. */
export function showToast(text) {
  const [region, toast] = [document.getElementById("toast"), h("p", {}, text)];
  [...region.children].find((node) => node.textContent === text)?.remove();
  region.append(toast);
  setTimeout(() => toast.remove(), TOAST_DURATION_MS);
}
