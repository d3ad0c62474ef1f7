// Finds the position of each finding in a TOML file. The fast parser keeps no positions, so this parses the file again
// with one that does. It is loaded only when there is something to report.

import { type AST, parseTOML } from "toml-eslint-parser";
import type { Path, TableProblem } from "../../core/graph/table.js";
import { LruCache } from "../../util/collections/lru-cache.js";
import { type Diagnostic, hintOf } from "../diagnostics.js";
import { nodeHeaders, type SourceText } from "../source-text.js";

type Range = readonly [number, number];

interface FieldRanges {
  readonly key: Range;
  readonly value: Range;
}

/** The longest section that is parsed. A finding in a longer one is shown at the section's start. */
const sectionLengthMax = 1_000_000;

function parseParts(text: string): AST.TOMLTopLevelTable["body"] {
  try {
    return parseTOML(text, { tomlVersion: "1.1" }).body[0].body;
  } catch {
    // If the two parsers disagree, the messages still name their nodes and fields.
    return [];
  }
}

function rangesIn(text: string): Map<string, FieldRanges> {
  const ranges = new Map<string, FieldRanges>();
  const record = (path: Path, key: Range, value: Range): void => {
    if (!ranges.has(JSON.stringify(path))) ranges.set(JSON.stringify(path), { key, value });
  };
  const visitValue = (path: Path, key: Range, value: AST.TOMLContentNode): void => {
    record(path, key, value.range);
    if (value.type === "TOMLInlineTable") visitPairs(path, value.body);
    if (value.type !== "TOMLArray") return;
    for (const [position, item] of value.elements.entries()) visitValue([...path, position], item.range, item);
  };
  const visitPairs = (table: Path, pairs: readonly AST.TOMLKeyValue[]): void => {
    for (const { key, value } of pairs) {
      const path = [...table, ...key.keys.map((part) => (part.type === "TOMLBare" ? part.name : part.value))];
      for (let length = table.length + 1; length < path.length; length++)
        record(path.slice(0, length), key.range, key.range);
      visitValue(path, key.range, value);
    }
  };
  for (const part of parseParts(text)) {
    if (part.type === "TOMLKeyValue") {
      visitPairs([], [part]);
      continue;
    }
    const { resolvedKey, key, body } = part;
    for (let length = 1; length <= resolvedKey.length; length++)
      record(resolvedKey.slice(0, length), key.range, key.range);
    visitPairs(resolvedKey, body);
  }
  return ranges;
}

/** Returns the range of the deepest part of a finding's path that is in the text, or undefined if none is. */
function rangeIn(
  text: string,
  ranges: ReadonlyMap<string, FieldRanges>,
  { path, onKey, within }: TableProblem,
): Range | undefined {
  for (let length = path.length; length > 0; length--) {
    const field = ranges.get(JSON.stringify(path.slice(0, length)));
    if (!field) continue;
    if (onKey) return field.key;
    const [start, end] = field.value;
    const found = within === undefined ? -1 : text.slice(start, end).indexOf(within);
    return within === undefined || found === -1 ? field.value : [start + found, start + found + within.length];
  }
  return undefined;
}

/**
 * Returns a function that finds a finding's range. It parses only the sections that have findings, since the parser
 * needs 200 times a text's size in memory.
 */
function rangeFinder(text: string, nodeCount: number): (finding: TableProblem) => Range {
  const headers = Array.from(text.matchAll(nodeHeaders), (match) => match.index);
  // If the counts differ, a string holds a `[[node]]` line, or the nodes are written in another syntax.
  const starts = headers.length === nodeCount ? [0, ...headers] : [0];
  const textOf = (section: number): string => text.slice(starts[section], starts[section + 1]);
  const withOtherTables = [...starts.keys()].filter(
    (section) => section === 0 || /^[ \t]*\[(?!\[?[ \t]*node[.\]])/m.test(textOf(section)),
  );
  const parsed = new LruCache<number, ReadonlyMap<string, FieldRanges>>(sectionLengthMax);
  const rangesOf = (section: number): ReadonlyMap<string, FieldRanges> => {
    const { length } = textOf(section);
    if (length > sectionLengthMax) return new Map();
    const ranges = parsed.get(section) ?? rangesIn(textOf(section));
    parsed.set(section, ranges, length);
    return ranges;
  };

  return (finding) => {
    const [top, index, ...rest] = finding.path;
    const inNode = starts.length > 1 && top === "node" && typeof index === "number";
    for (const section of inNode ? [index + 1] : top === undefined ? [] : withOtherTables) {
      const range = rangeIn(
        textOf(section),
        rangesOf(section),
        inNode ? { ...finding, path: [top, 0, ...rest] } : finding,
      );
      const offset = starts[section] ?? 0;
      if (range) return [offset + range[0], offset + range[1]];
    }
    const start = inNode ? (starts[index + 1] ?? 0) : 0;
    return [start, start + 1];
  };
}

export function locateFindings(
  source: SourceText,
  nodeCount: number,
  findings: readonly TableProblem[],
  severity: Diagnostic["severity"],
): Diagnostic[] {
  const rangeOf = rangeFinder(source.text, nodeCount);
  return findings
    .map((finding) => ({ finding, range: rangeOf(finding) }))
    .sort((a, b) => a.range[0] - b.range[0])
    .map(({ finding, range }, position) => ({
      ...source.diagnosticAt(...range, finding.message, hintOf(finding, position)),
      severity,
    }));
}
