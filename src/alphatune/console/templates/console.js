// Keeps the page up to date. Everything else works without this script.
const main = document.querySelector("main");
const unreachable = document.getElementById("unreachable");

async function text(address) {
  const response = await fetch(address);
  if (response.status === 404) throw new Error("another program answers here");
  return response.text();
}

// A part is replaced only when its own mark changes, so a form keeps what has been typed into it.
async function refresh() {
  const pulse = await text("pulse");
  if (pulse === main.dataset.pulse) return;
  const fresh = new DOMParser().parseFromString(await text(location.href), "text/html");
  for (const part of document.querySelectorAll("[data-mark]")) {
    const successor = fresh.getElementById(part.id);
    if (successor && successor.dataset.mark !== part.dataset.mark) part.replaceWith(successor);
  }
  document.title = fresh.title;
  main.dataset.pulse = fresh.querySelector("main").dataset.pulse;
}

async function follow() {
  unreachable.hidden = await refresh().then(() => true, () => false);
  setTimeout(follow, 1500);
}

if (main.dataset.pulse) setTimeout(follow, 1500);
