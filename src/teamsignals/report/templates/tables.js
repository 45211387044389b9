// A table that is too wide for its place becomes a list, with each value beside its heading.
(() => {
  const label = (table) => {
    const headings = [...(table.tHead?.rows[0].cells ?? [])].flatMap((cell) => [cell.innerText.trim().replace(/\n+/g, ", "), ...Array(cell.colSpan - 1).fill("")]);
    for (const row of [...table.tBodies].flatMap((body) => [...body.rows])) {
      // From the right, since cells that span rows are missing at the left.
      let column = headings.length;
      for (const cell of [...row.cells].reverse()) cell.dataset.label = headings[(column -= cell.colSpan)] ?? "";
    }
  };
  const fit = () => {
    const places = [...document.querySelectorAll(".scroll")];
    for (const place of places) place.classList.remove("stacked");
    const cut = places.filter((place) => place.scrollWidth > place.clientWidth + 1);
    for (const place of cut) label(place.querySelector("table"));
    for (const place of cut) place.classList.add("stacked");
  };
  fit();
  // Paper is laid out without running scripts, so take its width beforehand.
  for (const event of ["beforeprint", "afterprint"]) {
    addEventListener(event, () => document.body.classList.toggle("paper", event === "beforeprint"), true);
  }
  for (const event of ["resize", "toggle", "beforeprint", "afterprint"]) addEventListener(event, fit, true);
})();
