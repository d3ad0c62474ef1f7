// Finds the environment variables that Python or JavaScript code names, from its text.

import { LruCache } from "../../util/collections/lru-cache.js";
import { readScriptText } from "./named-files.js";
import { stampAt } from "./stamps.js";

const quoted = /\b(?:environ(?:\.get|\.pop)?|getenv|process\.env)\s*[[(]\s*["'`](\w+)["'`]/g;
const property = /\bprocess\.env\??\.(\w+)/g;
const destructured = /\{([^{}]{1,2000})\}\s*=\s*process\.env\b(?![.[?])/g;

export function variablesNamedIn(text: string): string[] {
  if (!text.includes("env")) return [];
  const found = (pattern: RegExp, within = text): string[] =>
    Array.from(within.matchAll(pattern), ([, name = ""]) => name);
  return [
    ...found(quoted),
    ...found(property),
    ...found(destructured).flatMap((list) => found(/(?:^|,)\s*(\w+)/g, list)),
  ];
}

/** Every task of a node runs the same scripts. */
const byFile = new LruCache<string, readonly string[]>(2000);

export function variablesNamedInFile(path: string): readonly string[] {
  if (!/\.(?:py|[cm]?[jt]s)$|\/[^./]+$/.test(path)) return [];
  const key = `${stampAt(path)} ${path}`;
  const names = byFile.get(key) ?? variablesNamedIn(readScriptText(path));
  byFile.set(key, names);
  return names;
}
