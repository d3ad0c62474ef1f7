// Parses `.env` files. Node's own parser differs between releases, cuts a value at any #, and silently skips bad lines.

const ignored = /[ \t]*(?:#[^\n]*)?(?:\n|$)/y;
const nameAndSign = /[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.]*)[ \t]*=/y;
const singleQuoted = /[ \t]*'([^']*)'/y;
const opensDouble = /[ \t]*"/y;
const inDouble = /[^"\\]{1,4096}|\\[\s\S]/y;
const closesDouble = /"/y;
const bare = /(?![ \t]*["'])[^\n]*/y;
const restOfLine = /[^\n]*/y;
const escapes: Readonly<Record<string, string>> = { n: "\n", r: "\r", t: "\t" };

/**
 * Returns each assignment in order. `onBadLine` gets a problem that never quotes the line, since that may hold a secret.
 * Unless it throws, the line is read as far as possible, which suits a search for secrets.
 */
export function parseEnvFile(source: string, onBadLine?: (line: number, problem: string) => void): [string, string][] {
  const text = source.replace(/\r\n?/g, "\n");
  const pairs: [string, string][] = [];
  let at = 0;
  const take = (pattern: RegExp): RegExpExecArray | null => {
    pattern.lastIndex = at;
    const match = pattern.exec(text);
    at += match?.[0].length ?? 0;
    return match;
  };
  const takeValue = (): string | undefined => {
    const unquoted = take(bare)?.[0];
    if (unquoted !== undefined) return unquoted.replace(/[ \t]#.*/s, "").trim();
    if (!take(opensDouble)) return take(singleQuoted)?.[1];
    const start = at;
    // Match piece by piece, since one pattern for a whole long value overflows the stack.
    while (take(inDouble));
    const written = text.slice(start, at);
    return take(closesDouble) ? written.replace(/\\([nrt"\\$])/g, (_, letter) => escapes[letter] ?? letter) : undefined;
  };
  while (at < text.length) {
    if (take(ignored)) continue;
    const start = at;
    const report = (problem: string): void => onBadLine?.(text.slice(0, start).split("\n").length, problem);
    const name = take(nameAndSign)?.[1];
    if (name === undefined) {
      report("write NAME=VALUE, or start a comment with #");
      take(restOfLine);
      continue;
    }
    const valueAt = at;
    let value = takeValue();
    if (value === undefined || !take(ignored)) {
      report(`the value of ${name} must end with the quote that it starts with`);
      at = valueAt;
      value = (take(restOfLine)?.[0] ?? "").trim().replace(/^["']|["']$/g, "");
    }
    if (value.includes("\0")) report(`the value of ${name} holds a NUL character, which no variable can`);
    pairs.push([name, value]);
  }
  return pairs;
}
