// Finds the position of each finding in a TOML file. The fast parser keeps no positions, so this parses the file again
// with one that does. It is loaded only when there is something to report.
import { type AST, parseTOML } from "toml-eslint-parser";
import { Recent } from "../model/recent.js";
import { type Fault, type Finding, hintOf, type Path } from "./faults.js";
import { nodeHeaders, type Source } from "./source.js";

type Range = readonly [number, number];

interface Place {
  readonly key: Range;
  readonly value: Range;
}

/** The longest section that is parsed. A finding in a longer one is shown at the section's start. */
const sectionLengthMax = 1_000_000;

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

/** Returns the range of the deepest part of a finding's path that is in the text, or undefined if none is. */
function rangeIn(
  text: string,
  places: ReadonlyMap<string, Place>,
  { path, onKey, within }: Finding,
): Range | undefined {
  for (let length = path.length; length > 0; length--) {
    const place = places.get(JSON.stringify(path.slice(0, length)));
    if (!place) continue;
    if (onKey) return place.key;
    const [start, end] = place.value;
    const found = within === undefined ? -1 : text.slice(start, end).indexOf(within);
    return within === undefined || found === -1 ? place.value : [start + found, start + found + within.length];
  }
  return undefined;
}

/**
 * Returns a function that finds a finding's range. It parses only the sections that have findings, since the parser
 * needs 200 times a text's size in memory.
 */
function rangeFinder(text: string, nodeCount: number): (finding: Finding) => Range {
  const headers = Array.from(text.matchAll(nodeHeaders), (match) => match.index);
  // If the counts differ, a string holds a `[[node]]` line, or the nodes are written in another syntax.
  const starts = headers.length === nodeCount ? [0, ...headers] : [0];
  const textOf = (section: number): string => text.slice(starts[section], starts[section + 1]);
  const withOtherTables = [...starts.keys()].filter(
    (section) => section === 0 || /^[ \t]*\[(?!\[?[ \t]*node[.\]])/m.test(textOf(section)),
  );
  const parsed = new Recent<number, ReadonlyMap<string, Place>>(sectionLengthMax);
  const placesOf = (section: number): ReadonlyMap<string, Place> => {
    const { length } = textOf(section);
    if (length > sectionLengthMax) return new Map();
    const places = parsed.get(section) ?? tryPlacesIn(textOf(section));
    parsed.set(section, places, length);
    parsed.trim();
    return places;
  };

  return (finding) => {
    const [top, index, ...rest] = finding.path;
    const inNode = starts.length > 1 && top === "node" && typeof index === "number";
    for (const section of inNode ? [index + 1] : top === undefined ? [] : withOtherTables) {
      const range = rangeIn(
        textOf(section),
        placesOf(section),
        inNode ? { ...finding, path: [top, 0, ...rest] } : finding,
      );
      const offset = starts[section] ?? 0;
      if (range) return [offset + range[0], offset + range[1]];
    }
    const start = inNode ? (starts[index + 1] ?? 0) : 0;
    return [start, start + 1];
  };
}

function tryPlacesIn(text: string): Map<string, Place> {
  try {
    return placesIn(text);
  } catch {
    // If the two parsers disagree, the messages still name their nodes and fields.
    return new Map();
  }
}

export function locate(
  source: Source,
  nodeCount: number,
  findings: readonly Finding[],
  severity: Fault["severity"],
): Fault[] {
  const rangeOf = rangeFinder(source.text, nodeCount);
  return findings
    .map((finding) => ({ finding, range: rangeOf(finding) }))
    .sort((a, b) => a.range[0] - b.range[0])
    .map(({ finding, range }, position) => ({
      ...source.faultAt(...range, finding.message, hintOf(finding, position)),
      severity,
    }));
}
