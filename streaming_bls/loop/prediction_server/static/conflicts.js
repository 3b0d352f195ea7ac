// The heads that cannot stand beside a corrected one. The parser draws only trees whose arcs do not
// cross, so it would have to move those.

// `heads` are 1-based, with 0 for the root and null where a head is only known to be wrong.
// Gives the positions that conflict with the word at `at`.
export function conflictsWith(heads, at, [first, end], hasOneRoot) {
  const ends = (word) => [word + 1, heads[word] || first].sort((a, b) => a - b);
  const [low, high] = ends(at);
  const found = [];
  for (let word = first; word < end; word++) {
    if (word === at || heads[word] === null) continue;
    const [from, to] = ends(word);
    const crosses = (low < from && from < high && high < to) || (from < low && low < to && to < high);
    if (crosses || (hasOneRoot && !heads[at] && !heads[word])) found.push(word);
  }
  const path = [];
  for (let word = heads[at] - 1; word >= 0 && !path.includes(word); word = heads[word] - 1) {
    if (word === at) return [...new Set([...found, ...path])]; // A circle.
    path.push(word);
  }
  return found;
}
