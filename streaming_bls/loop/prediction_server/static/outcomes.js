// What became of feedback, in words.

import { call } from "./api.js";

const CAUSES = {
  duplicate: "this answer had its feedback already",
  late: "the feedback came after the loop's window had closed",
  unknown: "the loop has no record of this answer",
};

// Null while it is not known. An event that went twice was learned, though its copy was not.
export async function outcomeOf(id) {
  const { outcome, reason, earlier_learned } = await call(`v1/feedback/${encodeURIComponent(id)}`);
  if (["none", "pending"].includes(outcome)) return null;
  const isRepeat = outcome === "duplicate" && Boolean(earlier_learned);
  return { isRepeat, isLearned: outcome === "learned" || isRepeat, cause: CAUSES[outcome] ?? reason };
}
