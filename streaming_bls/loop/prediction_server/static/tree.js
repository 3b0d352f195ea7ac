// The arcs of a dependency tree, drawn over the words of a `Words`.

import { svg } from "./dom.js";

const LEVEL = 19;
const CORNER = 12;
const FOOT = 7; // An arc leaves its head this far from the middle, where arrows arrive.

export function drawArcs(sentence) {
  const frame = sentence.row.getBoundingClientRect();
  const middles = sentence.words.map((word) => {
    const { left, width } = word.getBoundingClientRect();
    return left - frame.left + width / 2;
  });
  const inConflict = sentence.conflicts.flatMap(({ others }) => others);
  const kindOf = (head, at) => {
    if (sentence.marks.has(at) && sentence.marks.get(at) !== head) return "wrong";
    return inConflict.includes(at) ? "conflict" : sentence.changed(at) ? "changed" : "";
  };
  const arcs = sentence.values.map((head, at) => ({ at, head, kind: kindOf(head, at) }));
  for (const [at, head] of sentence.marks) {
    if (![null, sentence.values[at]].includes(head)) arcs.push({ at, head, kind: "corrected" });
  }
  const height = (stack(arcs) + 1) * LEVEL + 2;
  const drawn = arcs.map((arc) => {
    const to = middles[arc.at];
    const d = arc.head
      ? bridge(middles[arc.head - 1], to, arc.level, height)
      : `M${to},2V${height - 5}`;
    return svg(
      "g",
      { class: `arc ${arc.kind}`, onclick: () => sentence.toggle(arc.at) },
      svg("path", { class: "reach", d }),
      svg("path", { class: "line", d }),
      svg("path", { class: "tip", d: `M${to},${height}l-4,-7h8z` }),
    );
  });
  sentence.element.querySelector("svg")?.remove();
  sentence.row.before(svg("svg", { width: frame.width, height, "aria-hidden": true }, drawn));
}

// Gives each arc a level above the shorter arcs that it overlaps, and returns the highest.
function stack(arcs) {
  const length = ({ at, head }) => Math.abs(head - 1 - at);
  const heights = []; // Over each gap between two words.
  let highest = 0;
  for (const arc of arcs.filter(({ head }) => head).sort((a, b) => length(a) - length(b))) {
    const first = Math.min(arc.at, arc.head - 1);
    const gaps = Array.from({ length: length(arc) }, (_, step) => first + step);
    arc.level = 1 + Math.max(...gaps.map((gap) => heights[gap] ?? 0));
    for (const gap of gaps) heights[gap] = arc.level;
    highest = Math.max(highest, arc.level);
  }
  return highest;
}

function bridge(from, to, level, base) {
  const way = Math.sign(to - from);
  const top = base - level * LEVEL - 4;
  const turn = way * CORNER;
  return (
    `M${from + way * FOOT},${base}V${top + CORNER}q0,${-CORNER} ${turn},${-CORNER}` +
    `H${to - turn}q${turn},0 ${turn},${CORNER}V${base - 5}`
  );
}
