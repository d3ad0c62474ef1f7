// An entry path is an item of `reads` such as `models#models.orders,sources.raw.clicks`. It names entries of dbt's
// YAML, either in one file or in any file of a folder.

const sections = "all|settings|vars|models|seeds|snapshots|functions|sources|tests|data_tests|unit_tests|profiles";
const entry = `(?:${sections})(?:\\.[^#/,.]*)*`;
const shape = new RegExp(`^(.+)#(${entry}(?:,${entry})*)$`, "s");

const escaped = (part: string): string =>
  part.replace(/[%#/,.{}\\]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);

export const entryName = (...parts: readonly string[]): string => parts.map(escaped).join(".");

export const partsOfEntry = (name: string): string[] =>
  name.split(".").map((part) => part.replace(/%([0-9A-F]{2})/g, (_, code) => String.fromCharCode(parseInt(code, 16))));

export interface EntryPath {
  readonly path: string;
  readonly entries: readonly string[];
}

export const joinEntryPath = ({ path, entries }: EntryPath): string => `${path}#${entries.join()}`;

/** Parses an entry path. Returns undefined for an ordinary path or pattern. */
export function splitEntryPath(item: string): EntryPath | undefined {
  const [, path, entries] = (item.includes("#") && shape.exec(item)) || [];
  return path === undefined || entries === undefined ? undefined : { path, entries: entries.split(",") };
}

/** Parses the name of a traced file, if it is the entry of dbt's profiles that a task reported. */
export function profileEntryIn(name: string): { readonly path: string; readonly entry: string } | undefined {
  const { path, entries: [entry = ""] = [] } = splitEntryPath(name) ?? {};
  return path !== undefined && entry.startsWith("profiles") ? { path, entry } : undefined;
}
