// Draws every figure of a page, and keeps each as wide as its place, on paper too.
(() => {
  const TOUCH = matchMedia("(pointer: coarse)").matches;
  const CLOSEST = 2; // s across a timeline
  const TAP = 8; // px; a finger that moves further is no tap
  const plots = [...document.querySelectorAll(".plot")];

  const button = (plot, text, ariaLabel, onclick) => {
    const made = Object.assign(document.createElement("button"), { textContent: text, ariaLabel, onclick });
    return plot.nextElementSibling.appendChild(made);
  };

  // Buttons for everyone; for fingers also a pinch to zoom and a drag to move along.
  const makeZoomable = (plot, [start, end], closest) => {
    // Shows `width` of the axis, with `time` at `place`, from 0 at the left to 1 at the right.
    const show = (time, place, width) => {
      width = Math.min(Math.max(width, closest), end - start);
      const first = Math.min(Math.max(time - place * width, start), end - width);
      Plotly.relayout(plot, { "xaxis.range": [first, first + width] });
    };
    const step = (shift, factor) => () => {
      const [first, last] = plot.layout.xaxis.range;
      show(first + (0.5 + shift) * (last - first), 0.5, factor * (last - first));
    };
    button(plot, "+", "Zoom in", step(0, 0.5));
    const whenZoomed = [
      button(plot, "−", "Zoom out", step(0, 2)),
      button(plot, "←", "Earlier", step(-0.5, 1)),
      button(plot, "→", "Later", step(0.5, 1)),
      button(plot, "All", "Show all", step(0, Infinity)),
    ];
    const offer = () => {
      const [first, last] = plot.layout.xaxis.range;
      for (const each of whenZoomed) each.disabled = last - first > 0.999 * (end - start);
    };
    offer();
    plot.on("plotly_relayout", offer);
    if (!TOUCH) return;

    const fingers = new Map();
    let grip;
    const hand = () => {
      const { margin, width } = plot.layout;
      const [a, b = a] = fingers.values();
      const place = ((a.x + b.x) / 2 - plot.getBoundingClientRect().left - margin.l) / (width - margin.l - margin.r);
      return { place, x: a.x, y: a.y, spread: Math.max(Math.hypot(a.x - b.x, a.y - b.y), 1) };
    };
    const take = () => {
      const [first, last] = plot.layout.xaxis.range;
      if (fingers.size) grip = { ...hand(), time: first + hand().place * (last - first), width: last - first };
    };
    plot.style.touchAction = "pan-y";
    plot.onpointerdown = (event) => {
      plot.dragged = fingers.set(event.pointerId, event).size > 1;
      take();
    };
    plot.onpointermove = (event) => {
      if (!fingers.has(event.pointerId)) return;
      fingers.set(event.pointerId, event);
      const { place, x, y, spread } = hand();
      plot.dragged ||= Math.abs(x - grip.x) > Math.max(TAP, Math.abs(y - grip.y));
      if (plot.dragged) show(grip.time, place, (grip.width * grip.spread) / spread);
    };
    // Chromium takes a quick drag that nobody claims for a fling, and swallows the next tap to stop it.
    plot.addEventListener("touchmove", (event) => plot.dragged && event.cancelable && event.preventDefault());
    plot.onpointerup = plot.onpointercancel = (event) => fingers.delete(event.pointerId) && take();
  };

  const draw = (plot) => {
    const { data, layout } = JSON.parse(plot.firstElementChild.textContent);
    layout.width = plot.clientWidth;
    // A finger on a figure should scroll the page, and Plotly takes two fingers for a double click.
    if (TOUCH) layout.dragmode = false;
    // Plotly's own buttons lie on the data, and some versions have one that uploads it.
    Plotly.newPlot(plot, data, layout, { displayModeBar: false, showTips: false, doubleClick: !TOUCH && "reset" });
    if (layout.xaxis?.seconds) makeZoomable(plot, layout.xaxis.range, CLOSEST / layout.xaxis.seconds);
    button(plot, "Save", "Save the figure as SVG", () => Plotly.downloadImage(plot, { format: "svg", filename: "figure" })).className = "save";
  };
  const fit = () => {
    for (const plot of plots.filter((plot) => !plot.closest("details:not([open])"))) {
      const width = plot.clientWidth;
      if (!width) continue;
      if (!plot.layout) draw(plot);
      else if (width !== plot.layout.width) Plotly.relayout(plot, { width });
    }
  };
  fit();
  for (const event of ["resize", "toggle", "beforeprint", "afterprint"]) addEventListener(event, fit, true);
})();
