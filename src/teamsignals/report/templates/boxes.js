// A box over a picture that the mouse, a finger and the keyboard can move and resize.

const LEAST_SIDE = 16; // pixels, twice the least that a seat may have
const KEY_STEPS = 200; // presses of an arrow key across the picture
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

// A box after one corner, or with none the whole of it, has moved. It stays inside the picture.
function shifted([x, y, width, height], corner, right, down, picture) {
  const within = (value, least, most) => Math.round(Math.min(Math.max(value, least), most));
  const along = (start, size, step, limit, first) => {
    if (!corner) return [within(start + step, 0, limit - size), size];
    if (!first) return [start, within(size + step, LEAST_SIDE, limit - start)];
    const edge = within(start + step, 0, Math.max(start + size - LEAST_SIDE, 0));
    return [edge, start + size - edge];
  };
  [x, width] = along(x, width, right, picture.width, corner.includes("w"));
  [y, height] = along(y, height, down, picture.height, corner.includes("n"));
  return [x, y, width, height];
}

// `pixels` are x, y, width and height in the picture, whose place on the page is the box's parent.
function movableBox({ id, label, colour, pixels }, picture, { chosen, moved, settled, deleted }) {
  const corners = ["nw", "ne", "sw", "se"].map((corner) => make("i", { className: corner }));
  const properties = { id, className: "box", tabIndex: 0, role: "application", ariaLabel: `Box of seat ${label}` };
  const box = make("div", { ...properties, onfocus: chosen }, make("bdi", {}, label), ...corners);
  const place = () => {
    const [x, y, width, height] = pixels.map((side, i) => (100 * side) / (i % 2 ? picture.height : picture.width));
    box.style.cssText = `--colour:${colour};left:${x}%;top:${y}%;width:${width}%;height:${height}%`;
  };
  const shift = (from, corner, right, down) => {
    pixels = shifted(from, corner, right, down, picture);
    place();
    moved(pixels);
  };
  box.onpointerdown = (down) => {
    const [from, scale] = [pixels, picture.width / box.parentElement.clientWidth];
    const corner = corners.includes(down.target) ? down.target.className : "";
    box.setPointerCapture(down.pointerId);
    box.focus({ preventScroll: true });
    box.onpointermove = (now) => shift(from, corner, (now.clientX - down.clientX) * scale, (now.clientY - down.clientY) * scale);
  };
  box.onlostpointercapture = () => {
    box.onpointermove = null;
    settled();
  };
  box.onkeydown = (event) => {
    if (event.key in ARROWS) {
      const step = Math.ceil(picture.width / KEY_STEPS);
      shift(pixels, event.shiftKey ? "se" : "", ...ARROWS[event.key].map((sign) => sign * step));
      settled();
    } else if (["Delete", "Backspace"].includes(event.key)) deleted();
    else return;
    event.preventDefault();
  };
  place();
  return box;
}
