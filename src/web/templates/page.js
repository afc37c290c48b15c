// Keeps an open page current without disturbing its reader, and copies commands.
"use strict";

const REFRESH_MILLISECONDS = 30_000;
const PATIENCE_MILLISECONDS = 20_000;
const WAITING = "There are newer figures. They appear once no text is selected.";

/**
 * @param {Document} page
 * @param {string} id
 * @returns {HTMLElement}
 */
function part(page, id) {
  const element = page.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * Says why the figures may be out of date. An empty text removes the warning.
 * @param {string} text
 */
function warn(text) {
  part(document, "outdated").textContent = text;
}

/**
 * What tells a link or a command from the others, wherever a refresh moves it.
 * @param {Element} element
 * @returns {string}
 */
function identity(element) {
  const subject = element.getAttribute("href") ?? element.closest(".command")?.textContent;
  return [element.tagName, element.closest("section")?.querySelector("h2")?.textContent, subject].join("\n");
}

/** @param {HTMLElement} fresh */
function replaceContent(fresh) {
  const content = part(document, "content");
  const focused = document.activeElement;
  if (!focused || focused === content || !content.contains(focused)) {
    return content.replaceChildren(...fresh.childNodes);
  }
  const wanted = identity(focused);
  const alike = () => [...content.querySelectorAll("a, button, pre")].filter((other) => identity(other) === wanted);
  const position = alike().indexOf(focused);
  content.replaceChildren(...fresh.childNodes);
  const successor = alike()[position] ?? alike()[0] ?? content;
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

/** @returns {Promise<void>} */
async function refresh() {
  if (document.hidden) return;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    const content = part(fresh, "content");
    const hasChanged = content.innerHTML !== part(document, "content").innerHTML;
    const banners = part(fresh, "banners");
    if (banners.innerHTML !== part(document, "banners").innerHTML) {
      part(document, "banners").replaceChildren(...banners.childNodes);
    }
    if (hasChanged && getSelection()?.isCollapsed === false) {
      return warn(WAITING);
    }
    if (hasChanged) replaceContent(content);
    part(document, "age").textContent = part(fresh, "age").textContent;
    warn("");
  } catch {
    // This is also reached when a proxy answers in the exporter's place, since its page lacks our elements.
    warn("The exporter does not answer, so this page is out of date.");
  }
}

/**
 * @param {HTMLButtonElement} button
 * @returns {Promise<void>}
 */
async function copy(button) {
  const command = button.previousElementSibling;
  if (!command) return;
  getSelection()?.selectAllChildren(command);
  // Browsers offer the clipboard only over HTTPS and on localhost.
  const isCopied = await navigator.clipboard?.writeText(command.textContent ?? "").then(() => true, () => false);
  if (isCopied) getSelection()?.removeAllRanges();
  part(document, "copied").textContent = isCopied ? "Copied." : "Selected. Press Ctrl-C to copy it.";
  setTimeout(() => (part(document, "copied").textContent = ""), 3000);
}

document.addEventListener("click", (event) => {
  if (event.target instanceof HTMLButtonElement) void copy(event.target);
});
if (document.body.hasAttribute("data-live")) {
  setInterval(refresh, REFRESH_MILLISECONDS);
  document.addEventListener("visibilitychange", refresh);
  document.addEventListener("selectionchange", () => {
    const isWaiting = part(document, "outdated").textContent === WAITING;
    if (isWaiting && getSelection()?.isCollapsed) void refresh();
  });
}
