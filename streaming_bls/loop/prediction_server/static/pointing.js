// Choosing words with a mouse, a pen or a finger. It goes by where the words lie on the screen,
// so a drag may begin and end on a letter, on a space or in the margin.

const LEAST_DRAG = 5; // Pixels. A hand shakes by less.

// `words()` gives their elements. `onDrag` and `onDrop` get the first and the last that a drag
// touches, or null. `onTap` gets the word that was clicked.
export function followPointer(area, words, { onDrag, onDrop, onTap }) {
  let drag = null;
  let hasDragged = false;
  const place = ({ pageX, pageY }) => placeOf(drag.boxes, pageX, pageY, area.matches(":dir(rtl)"));
  const touched = (event) => {
    const ends = [place(drag.began), place(event)];
    const [first, last] = [Math.ceil(Math.min(...ends)), Math.floor(Math.max(...ends))];
    return first <= last ? [first, last] : null;
  };
  area.addEventListener("pointerdown", (event) => {
    hasDragged = false;
    if (!event.button) drag = { began: event, boxes: boxesOf(words()) };
  });
  area.addEventListener("pointermove", (event) => {
    if (!drag) return;
    const { pageX, pageY } = drag.began;
    hasDragged ||= Math.hypot(event.pageX - pageX, event.pageY - pageY) >= LEAST_DRAG;
    if (!hasDragged) return;
    area.setPointerCapture(event.pointerId);
    onDrag(touched(event));
  });
  area.addEventListener("pointerup", (event) => {
    if (drag && hasDragged) onDrop(touched(event));
    drag = null;
  });
  area.addEventListener("pointercancel", () => ((drag = null), onDrag(null)));
  area.addEventListener("click", ({ target, detail }) => {
    const word = target.closest(".piece") ?? target.closest("mark")?.querySelector(".piece");
    // The second click of a double one would undo the first.
    if (word && detail < 2 && !(hasDragged && detail)) onTap(words().indexOf(word));
  });
}

// The word that lies nearest to this one on the line above or below.
export function wordOnNextLine(words, from, way) {
  const boxes = boxesOf(words);
  const own = boxes.find(({ at }) => at === from);
  const beyond = boxes.filter(({ y }) => way * (y - own.y) > own.height / 2);
  return beyond.length ? nearest(beyond, own.left, own.y).at : from;
}

function boxesOf(words) {
  return words.flatMap((word, at) =>
    [...word.getClientRects()].map(({ left, right, top, height }) => {
      return { at, left: left + scrollX, right: right + scrollX, y: top + height / 2 + scrollY, height };
    }),
  );
}

// A word's number, or a half more or less for the space beside it.
function placeOf(boxes, x, y, runsLeftwards) {
  const { at, left, right } = nearest(boxes, x, y);
  return at + (x < left ? -0.5 : x > right ? 0.5 : 0) * (runsLeftwards ? -1 : 1);
}

function nearest(boxes, x, y) {
  const least = (some, distance) => some.reduce((a, b) => (distance(b) < distance(a) ? b : a));
  const line = least(boxes, (box) => Math.abs(box.y - y));
  const onLine = boxes.filter((box) => Math.abs(box.y - line.y) < line.height / 2);
  return least(onLine, ({ left, right }) => Math.max(left - x, x - right));
}
