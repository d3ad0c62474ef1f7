import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";

/** Decodes by the byte order mark, or else as UTF-8. @throws TypeError for invalid bytes, if `fatal`. */
export function decodeText(bytes: Uint8Array, { fatal = false } = {}): string {
  return new TextDecoder(getBOMEncoding(bytes) ?? "utf-8", { fatal }).decode(bytes);
}

/** Returns the error for UTF-16 without a mark, which would decode as text full of NULs and fail obscurely later. */
export function utf16Refusal(name: string, bytes: Uint8Array): string | undefined {
  const isUtf16 = bytes.length > 1 && (bytes[0] === 0) !== (bytes[1] === 0);
  return isUtf16 ? `${name} looks like UTF-16 without a byte order mark; save it as UTF-8` : undefined;
}
