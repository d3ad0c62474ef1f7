const windows = (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`;

/** Encodes a text as editors and shells on other systems save it. */
export const saved = {
  withMark: (text) => Buffer.from(windows(text)),
  asUtf16: (text) => Buffer.from(windows(text), "utf16le"),
  asUtf16be: (text) => Buffer.from(windows(text), "utf16le").swap16(),
  /** No editor does this, and freshet refuses it. */
  withoutMark: (text) => Buffer.from(text, "utf16le"),
};
