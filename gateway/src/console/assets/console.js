// What the console's pages add to plain links and forms: signing in by link, updating in place,
// fitting the diagram, local times and copying.

const SMALLEST_ZOOM = 0.7;
const LOCAL_TIME = new Intl.DateTimeFormat(undefined, {
  month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23",
});

/** Each region's HTML as the gateway last sent it, by id. */
const received = new Map([...regions(document)].map((region) => [region.id, region.outerHTML]));
/** The request for new regions; a later one supersedes it. */
let loading = new AbortController();
let refreshTimer = 0;

signInByLink();
localizeTimes();
fitDiagram();
scheduleRefresh(0);
forgetReceipt();
addEventListener("hashchange", signInByLink);
addEventListener("resize", fitDiagram);
addEventListener("click", onClick);
addEventListener("submit", submitOnce);
addEventListener("input", ({ target }) => {
  if (target instanceof Element) target.closest("#inspector form[method=post]")?.setAttribute("data-unsaved", "");
});

function signInByLink() {
  const form = document.querySelector("form#sign-in");
  const ticket = location.hash.slice(1);
  if (!(form instanceof HTMLFormElement) || !/^[\w-]{40,}$/.test(ticket)) return;
  history.replaceState(null, "", location.pathname);
  form.querySelector("[name=ticket]")?.setAttribute("value", ticket);
  form.submit();
}

/** Keeps a reload from saying "Saved" again. */
function forgetReceipt() {
  const address = new URL(location.href);
  if (!address.searchParams.has("done")) return;
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}

/** @param {SubmitEvent} event */
function submitOnce(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
  addEventListener("pagehide", () => (form.ariaBusy = null), { once: true });
}

/** @param {MouseEvent} event */
function onClick(event) {
  const target = event.target instanceof Element && event.target.closest("[data-copy], a[data-swap]");
  if (target instanceof HTMLButtonElement) copy(target);
  if (!(target instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (!document.querySelector("[data-unsaved]") || confirm("Discard your unsaved changes?")) inspect(target.href);
}

/** @param {HTMLButtonElement} button */
async function copy(button) {
  const text = button.previousElementSibling;
  if (!text) return;
  try {
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  } catch {
    // Pages on plain HTTP have no clipboard.
    getSelection()?.selectAllChildren(text);
  }
}

/**
 * Shows another step without moving the diagram.
 * @param {string} address
 */
async function inspect(address) {
  clearTimeout(refreshTimer);
  received.delete("inspector");
  const outcome = await update(address, () => true);
  if (outcome === "superseded") return;
  if (outcome === "failed") return location.assign(address);
  history.replaceState(null, "", address);
  const inspector = document.getElementById("inspector");
  inspector?.focus({ preventScroll: true });
  inspector?.firstElementChild?.scrollIntoView({ block: "nearest" });
  scheduleRefresh(0);
}

/** @param {number} lastTook Milliseconds. A page that is slow to make is asked for less often. */
function scheduleRefresh(lastTook) {
  const seconds = document.querySelector("[data-refresh]")?.getAttribute("data-refresh");
  if (seconds) refreshTimer = setTimeout(refresh, Math.max(1000 * Number(seconds), 4 * lastTook));
}

async function refresh() {
  const started = performance.now();
  if (!document.hidden) {
    // What a person is confirming, typing or selecting must not change under their hands.
    const outcome = await update(location.href, (region) =>
      !region.querySelector(":popover-open, input:focus") &&
      !(getSelection()?.type === "Range" && getSelection()?.containsNode(region, true)));
    if (outcome === "superseded") return;
    document.getElementById("offline")?.toggleAttribute("hidden", outcome === "updated");
  }
  scheduleRefresh(performance.now() - started);
}

/**
 * Replaces the regions that differ in the page at `address`.
 * @param {string} address
 * @param {(region: Element) => boolean} mayReplace
 * @returns {Promise<"updated" | "failed" | "superseded">}
 */
async function update(address, mayReplace) {
  loading.abort();
  const { signal } = (loading = new AbortController());
  let page;
  try {
    const response = await fetch(address, { signal });
    if (response.status === 429 || response.status >= 500) return "failed";
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return signal.aborted ? "superseded" : "failed";
  }
  // The session has ended, or what the page showed is gone.
  if (regions(page).length === 0) location.assign(address);
  const focused = document.activeElement?.id;
  for (const fresh of regions(page)) {
    const shown = document.getElementById(fresh.id);
    if (!shown || received.get(fresh.id) === fresh.outerHTML || !mayReplace(shown)) continue;
    received.set(fresh.id, fresh.outerHTML);
    shown.replaceWith(fresh);
  }
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  localizeTimes();
  return "updated";
}

/** @param {Document} page */
function regions(page) {
  return page.querySelectorAll("[data-region]");
}

function localizeTimes() {
  for (const time of document.querySelectorAll("time:not([title])")) {
    const instant = time.getAttribute("datetime") ?? "";
    time.setAttribute("title", instant);
    time.textContent = LOCAL_TIME.format(new Date(instant));
  }
}

/** Shrinks a wide diagram for as long as it stays legible, and centres it. */
function fitDiagram() {
  const canvas = document.querySelector(".canvas");
  if (!(canvas instanceof HTMLElement)) return;
  canvas.style.removeProperty("--zoom");
  canvas.style.setProperty("--zoom", String(Math.max(SMALLEST_ZOOM, canvas.clientWidth / canvas.scrollWidth)));
  canvas.scrollLeft = (canvas.scrollWidth - canvas.clientWidth) / 2;
}
