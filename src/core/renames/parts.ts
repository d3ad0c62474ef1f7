// The output of a node with several assets is an object by asset. It is stored by id, and tasks and users see names.
import { type Json, jsonMembers, jsonObject } from "../../util/json/text.js";
import { hasParts, type Node } from "../graph/graph.js";

/** Replaces keys. Any other key that is in the way takes one that has become free, so that the reverse restores it. */
function withKeys(output: Json, from: readonly string[], to: readonly string[]): Json {
  if (output[0] !== "{" || from.every((key, at) => key === to[at])) return output;
  const keys = new Map(from.map((key, at) => [key, to[at] as string]));
  const sources = new Map(to.map((key, at) => [key, from[at] as string]));
  for (const key of to.filter((each) => !keys.has(each))) {
    let free = key;
    while (sources.has(free)) free = sources.get(free) as string;
    keys.set(key, free);
  }
  return jsonObject(Array.from(jsonMembers(output), ([key, value]) => [keys.get(key) ?? key, value]));
}

export const outputById = (node: Node, output: Json): Json =>
  hasParts(node) ? withKeys(output, node.assets, node.assetIds) : output;

export const outputByName = (node: Node, output: Json): Json =>
  hasParts(node) ? withKeys(output, node.assetIds, node.assets) : output;
