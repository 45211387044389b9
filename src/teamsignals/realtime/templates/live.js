// Fetch the page again, and put in the parts that changed.
async function refresh() {
  try {
    const response = await fetch(location.href);
    if (!response.ok) throw new Error(response.statusText);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const part of fresh.querySelectorAll("[data-live]")) {
      const shown = document.getElementById(part.id);
      if (!shown.isEqualNode(part)) shown.replaceWith(part);
    }
    document.body.classList.remove("over");
  } catch {
    document.body.classList.add("over");
  }
  setTimeout(refresh, document.body.classList.contains("over") ? 5000 : 500);
}
setTimeout(refresh, 500);
