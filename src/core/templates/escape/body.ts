// Escapes template values in the body of an HTTP request.
import { tryCanonicalJson } from "../../../util/json/text.js";
import { isFromEnv, plainText, type TemplatePiece, type TemplateValue } from "../scope.js";
import { percentEncode } from "./url.js";

/** Renders JSON text. It escapes the values inside strings, and lets `bare` write the others. */
export function renderJson(pieces: readonly TemplatePiece[], bare: (value: TemplateValue) => string): string {
  let text = "";
  let inString = false;
  let afterBackslash = false;
  for (const piece of pieces) {
    if (typeof piece === "string") {
      for (const character of piece) {
        if (character === '"' && !afterBackslash) inString = !inString;
        afterBackslash = inString && character === "\\" && !afterBackslash;
      }
      text += piece;
    } else {
      // A backslash just before the value would swallow its first escape.
      text += inString ? (afterBackslash ? "\\" : "") + JSON.stringify(piece.text).slice(1, -1) : bare(piece);
      afterBackslash = false;
    }
  }
  return text;
}

/** Forces a value outside a string to be one JSON value, so that it cannot add members. The environment is trusted. */
function oneJsonValue(value: TemplateValue): string {
  const { text } = value;
  return tryCanonicalJson(text) === undefined && !isFromEnv(value) ? JSON.stringify(text) : text;
}

function looksLikeJson(pieces: readonly TemplatePiece[]): boolean {
  const skeleton = renderJson(pieces, () => "0");
  return /^\s*["[{]/.test(skeleton) && tryCanonicalJson(skeleton) !== undefined;
}

export function renderBody(pieces: readonly TemplatePiece[], contentType: string): string {
  const written = pieces.filter((piece) => typeof piece !== "string" || piece.trim() !== "");
  // A reference that is the whole body supplies the document.
  if (written.length === 1) return plainText(pieces);
  if (/json/i.test(contentType) || looksLikeJson(pieces)) return renderJson(pieces, oneJsonValue);
  if (!/x-www-form-urlencoded/i.test(contentType)) return plainText(pieces);
  return pieces.reduce<string>((form, piece) => {
    if (typeof piece === "string") return form + piece;
    // The environment may supply whole fields.
    return form + (isFromEnv(piece) && !/=[^&]*$/.test(form) ? piece.text : percentEncode(piece.text));
  }, "");
}
