// Escapes template values in a URL.
import {
  isFromEnv,
  isPartitionKeyValue,
  referenceError,
  requirePlain,
  type TemplatePiece,
  type TemplateValue,
} from "../scope.js";

/** Percent-encodes text. Lone surrogates become U+FFFD first, since `encodeURIComponent` throws on them. */
export function percentEncode(text: string): string {
  return encodeURIComponent(Buffer.from(text).toString());
}

function partAfter(url: string): "host" | "path" | "query" {
  if (/[?#]/.test(url)) return "query";
  // A file URL's host is empty, so `file://{{ path }}` takes a path.
  return /^file:\/\/|^[^/]*\/\/[^/]*\//i.test(url) ? "path" : "host";
}

/** Matches `..` in every spelling that URL parsers accept. */
const parentSegment = /^(?:\.|%2e){2}$/i;

/** Encodes a partition key as one path segment. Files and buckets decode its slashes again, so it must hold no `..`. */
function keyInPath({ reference, text }: TemplateValue): string {
  if (text !== "." && !text.split("/").includes("..")) return percentEncode(text);
  throw referenceError(reference, `this key would lead elsewhere in a URL's path; use the query, or {{ partition }}`);
}

/**
 * Checks whether an environment variable is a single field: after `name=`, or as a password. Elsewhere it may supply a
 * host, a path or a whole query.
 */
function isOneField(before: string, after: TemplatePiece | undefined): boolean {
  if (partAfter(before) === "query") return /=[^&]*$/.test(before);
  return partAfter(before) === "host" && /\/\/[^@]*:$/.test(before) && typeof after === "string" && after[0] === "@";
}

export function renderUrl(pieces: readonly TemplatePiece[]): string {
  let url = "";
  const inPath: { value: TemplateValue; start: number; end: number }[] = [];
  for (const [position, piece] of pieces.entries()) {
    if (typeof piece === "string") url += piece;
    else if (position === 0) url = piece.text;
    else if (isFromEnv(piece)) url += isOneField(url, pieces[position + 1]) ? percentEncode(piece.text) : piece.text;
    else if (partAfter(url) === "query") url += percentEncode(piece.text);
    else if (partAfter(url) === "host") {
      url += requirePlain(piece, "a URL's host", 'put a "/" before it, or trust it with "| raw"');
    } else {
      const start = url.length;
      url += isPartitionKeyValue(piece) ? keyInPath(piece) : piece.text.split("/").map(percentEncode).join("/");
      inPath.push({ value: piece, start, end: url.length });
    }
  }
  // Check the whole segments that a value touches, since the text beside it may supply a dot.
  for (const { value, start, end } of inPath) {
    const touched = url.slice(url.lastIndexOf("/", start - 1) + 1, end + url.slice(end).search(/[/?#]|$/));
    if (touched.split("/").some((part) => parentSegment.test(part))) {
      throw referenceError(value.reference, 'a value may not put a ".." part into a URL\'s path');
    }
  }
  return url;
}
