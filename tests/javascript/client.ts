// An application on the client that openapi-typescript generates as schema.ts.

import createClient from "openapi-fetch";
import type { paths } from "./schema.js";

declare const process: { argv: string[] };
const loop = createClient<paths>({ baseUrl: process.argv[2] });

function given<T>({ data, error }: { data?: T; error?: { error: { message: string } } }): T {
  if (data === undefined) throw new Error(error?.error.message);
  return data;
}

const one = given(await loop.POST("/v1/predict-one", { body: { text: "He runs" } }));
const many = given(await loop.POST("/v1/predict-many", { body: [{ tokens: ["a"] }, {}] }));
const either = given(await loop.POST("/v1/predict", { body: { tokens: ["b"], learn: false } }));
const sent = given(await loop.POST("/v1/feedback-one", { body: { id: one.id, wrong: [1] } }));
const fate = given(await loop.GET("/v1/feedback/{id}", { params: { path: { id: sent.id } } }));
const why = given(await loop.POST("/v1/explain", { body: { text: "He runs", position: 1 } }));
const page = given(await loop.GET("/v1/rejected", { params: { query: { limit: 1 } } }));
// @ts-expect-error The types know the fields.
const refused = await loop.POST("/v1/feedback-one", { body: { wrong: [1] } });

console.log(
  JSON.stringify({
    one: one.tokens,
    many: many.map((item) => ("error" in item ? item.error.code : item.tokens)),
    either: Array.isArray(either) ? null : either.tokens,
    outcome: fate.outcome,
    explained: why.token,
    rejected: page.events.length,
    refused: refused.error?.error.code,
  }),
);
