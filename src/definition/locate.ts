// Finds where each finding stands in the file. The fast parser keeps no positions, so this reads the file
// again with one that does. It is loaded only when there is something to report.
import { type AST, parseTOML } from "toml-eslint-parser";
import type { Fault, Finding, Path } from "./faults.js";
import type { Source } from "./source.js";

type Range = readonly [number, number];

interface Place {
  readonly key: Range;
  readonly value: Range;
}

/** Each near miss is a search through all names, so a file with thousands of faults gets fewer hints. */
const hintsMax = 200;

function placesIn(text: string): Map<string, Place> {
  const places = new Map<string, Place>();
  const note = (path: Path, key: Range, value: Range): void => {
    if (!places.has(JSON.stringify(path))) places.set(JSON.stringify(path), { key, value });
  };
  const visitValue = (path: Path, key: Range, value: AST.TOMLContentNode): void => {
    note(path, key, value.range);
    if (value.type === "TOMLInlineTable") visitPairs(path, value.body);
    if (value.type !== "TOMLArray") return;
    for (const [position, item] of value.elements.entries()) visitValue([...path, position], item.range, item);
  };
  const visitPairs = (table: Path, pairs: readonly AST.TOMLKeyValue[]): void => {
    for (const { key, value } of pairs) {
      const path = [...table, ...key.keys.map((part) => (part.type === "TOMLBare" ? part.name : part.value))];
      for (let length = table.length + 1; length < path.length; length++)
        note(path.slice(0, length), key.range, key.range);
      visitValue(path, key.range, value);
    }
  };
  for (const part of parseTOML(text, { tomlVersion: "1.1" }).body[0].body) {
    if (part.type === "TOMLKeyValue") {
      visitPairs([], [part]);
      continue;
    }
    const { resolvedKey, key, body } = part;
    for (let length = 1; length <= resolvedKey.length; length++)
      note(resolvedKey.slice(0, length), key.range, key.range);
    visitPairs(resolvedKey, body);
  }
  return places;
}

function rangeOf({ path, onKey, within }: Finding, places: ReadonlyMap<string, Place>, text: string): Range {
  for (let length = path.length; length > 0; length--) {
    const place = places.get(JSON.stringify(path.slice(0, length)));
    if (!place) continue;
    if (onKey) return place.key;
    const [start, end] = place.value;
    const found = within === undefined ? -1 : text.slice(start, end).indexOf(within);
    return within === undefined || found === -1 ? place.value : [start + found, start + found + within.length];
  }
  return [0, 1];
}

export function locate(source: Source, findings: readonly Finding[], severity: Fault["severity"]): Fault[] {
  let places = new Map<string, Place>();
  try {
    places = placesIn(source.text);
  } catch {
    // Should the two parsers disagree, the faults still name their nodes and keys.
  }
  return findings
    .map((finding) => ({ finding, range: rangeOf(finding, places, source.text) }))
    .sort((a, b) => a.range[0] - b.range[0])
    .map(({ finding, range }, position) => ({
      ...source.faultAt(...range, finding.message, position < hintsMax ? finding.hint?.() : undefined),
      severity,
    }));
}
