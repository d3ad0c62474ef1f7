// Lists the ways in which programs escape and encode a value when they print it.
import { percentEncode } from "../templates/escape/url.js";

const hex = (character: string, digits: number): string => character.charCodeAt(0).toString(16).padStart(digits, "0");
const inJson = (text: string): string => JSON.stringify(text).slice(1, -1);
const beyondAscii = /[\u0080-\uffff]/g;

function inUrls(value: string): string[] {
  const url = percentEncode(value);
  const strict = url.replace(/[!'()*]/g, (character) => `%${hex(character, 2).toUpperCase()}`);
  const parsed = Object.assign(new URL("http://host"), { password: value }).password;
  return [url, strict, parsed].flatMap((text) => [
    text,
    text.replaceAll("%20", "+"),
    text.replaceAll("%2F", "/"),
    text.replace(/%[0-9A-F]{2}/g, (code) => code.toLowerCase()),
  ]);
}

/** Escapes as JSON, Node's `inspect`, Python's `repr` and Go do. */
function inStrings(value: string): string[] {
  const json = inJson(value);
  const bare = json.replaceAll('\\"', '"');
  const single = bare.replaceAll("'", "\\'");
  const asBytes = (text: string): string =>
    Buffer.from(text)
      .toString("latin1")
      .replace(beyondAscii, (byte) => `\\x${hex(byte, 2)}`);
  return [
    ...[json, bare, single, json.replaceAll("/", "\\/"), asBytes(bare), asBytes(single)],
    ...[bare, single].map((text) => text.replace(/[\u0080-\u00ff]/g, (character) => `\\x${hex(character, 2)}`)),
    ...[beyondAscii, /[<>&]/g].map((kind) => json.replace(kind, (character) => `\\u${hex(character, 4)}`)),
  ];
}

/** Quotes as shells, SQL and CSV do. */
function inQuotes(value: string): string[] {
  return [
    ...["'\\''", `'"'"'`, "''"].map((quote) => value.replaceAll("'", quote)),
    value.replaceAll('"', '""'),
    Buffer.from(value.replace(/['\\]/g, "\\$&"))
      .toString("latin1")
      .replace(beyondAscii, (byte) => `\\${byte.charCodeAt(0).toString(8)}`),
    value.replace(/[^\w@%+=:./\u0080-\uffff-]/g, "\\$&"),
    value.replace(/["$`\\]/g, "\\$&"),
    value.replace(/[^\w@%+=:./-]/g, "\\$&"),
  ];
}

function inMarkup(value: string): string[] {
  const text = value.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const attribute = text.replaceAll('"', "&quot;");
  return [text, ...["'", "&#39;", "&#x27;", "&apos;"].map((quote) => attribute.replaceAll("'", quote))];
}

/** Encodes the value alone, and at each of the three offsets that it may have in a longer text, as in Basic auth. */
function inBase64(value: string): string[] {
  const bytes = Buffer.from(value);
  const parts = [0, 1, 2].map((offset) =>
    Buffer.concat([Buffer.alloc(offset), bytes])
      .toString("base64")
      .slice(Math.ceil((offset * 4) / 3), Math.floor(((offset + bytes.length) * 4) / 3)),
  );
  return [bytes.toString("base64"), ...parts];
}

/** Formats the value as Node prints a Buffer: the first 50 bytes in hex. */
const inBuffer = (value: string): string =>
  Buffer.from(value)
    .toString("hex", 0, 50)
    .replace(/..(?!$)/g, "$& ");

/** Returns the value, and then its escaped forms. It may be escaped twice, as when an error is logged as JSON. */
export function escapesOf(value: string): string[] {
  if (/^[\w.-]*$/.test(value)) return [value];
  const strings = inStrings(value);
  return [
    ...new Set([
      value,
      ...inUrls(value),
      ...strings,
      ...strings.flatMap(inStrings),
      ...inQuotes(value),
      ...inMarkup(value),
    ]),
  ];
}

/** Returns the base64 and hex forms. Those of a short value would match by chance. */
export const encodingsOf = (value: string): string[] => (value.length < 7 ? [] : [...inBase64(value), inBuffer(value)]);

/** Splits a value into lines, since formatters indent and quote each by itself. PEM's delimiters are not secret. */
export function secretLines(value: string): string[] {
  const lines = value.split(/(?:\r?\n|\\n)\s*/);
  return lines.length === 1 ? [] : lines.filter((line) => line.length >= 4 && !/^-----[A-Z ]+-----$/.test(line));
}
