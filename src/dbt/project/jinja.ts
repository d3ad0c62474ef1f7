// Lists the names that a piece of Jinja mentions. dbt's manifest is not enough: it lists only the macros that are
// called by name, and no variables.

/** The first arguments of all calls to one function. */
export interface Arguments {
  readonly literal: Set<string>;
  /** Whether some call computes its argument, which may then be anything. */
  isComputed: boolean;
}

export interface Mentions {
  /** Every bare name, whether or not it is called. */
  readonly names: Set<string>;
  /** Every access to a member by name: `a.b`, `a["b"]` and `a.get("b")`. */
  readonly members: [object: string, member: string][];
  readonly strings: Set<string>;
  readonly calls: Readonly<Record<"env_var" | "var" | "doc" | "dispatch", Arguments>>;
}

interface Token {
  readonly kind: "string" | "word" | "mark";
  readonly text: string;
}

/** Yields the tokens of each `{{ }}` and `{% %}` tag. A tag that is never closed runs to the end of the text. */
function* tagsIn(text: string): Generator<Token[]> {
  const opening = /\{#[\s\S]*?(?:#\}|$)|\{[{%]/g;
  const token = /\s*(?:"((?:[^"\\]|\\[\s\S])*)"|'((?:[^'\\]|\\[\s\S])*)'|([\p{L}\p{N}_]+)|(==|%\}|\S))/uy;
  for (let open = opening.exec(text); open; open = opening.exec(text)) {
    if (open[0].startsWith("{#")) continue;
    const tokens: Token[] = [];
    let depth = 0;
    token.lastIndex = opening.lastIndex;
    for (let match = token.exec(text); match; match = token.exec(text)) {
      const [, double, single, word, mark] = match;
      opening.lastIndex = token.lastIndex;
      if (mark === "%}" || (mark === "}" && depth-- === 0)) break;
      if (mark === "{") depth++;
      const kind = word ? "word" : mark ? "mark" : "string";
      tokens.push({ kind, text: word ?? mark ?? (double ?? single ?? "").replace(/\\(["'\\])/g, "$1") });
    }
    yield tokens;
  }
}

function scanTag(tokens: readonly Token[], found: Mentions): void {
  const isMark = (at: number, marks: string): boolean => tokens[at]?.kind === "mark" && marks.includes(tokens[at].text);
  /** Returns the first argument after the bracket at `at`, if that argument is a single string literal. */
  const literalAfter = (at: number): string | undefined => {
    const start = isMark(at + 2, "=") ? at + 3 : at + 1;
    const isWhole = isMark(at, "([") && tokens[start]?.kind === "string" && isMark(start + 1, ",)]");
    return isWhole ? tokens[start]?.text : undefined;
  };
  for (const [at, { kind, text }] of tokens.entries()) {
    if (kind === "string") {
      found.strings.add(text);
      // A hook is a template within a string.
      scanText(text, found);
    }
    if (kind !== "word" || isMark(at + 1, "=")) continue;
    const member = isMark(at + 1, ".") ? tokens[at + 2]?.text : undefined;
    const isMember = isMark(at - 1, ".");
    const call = Object.hasOwn(found.calls, text) ? found.calls[text as keyof Mentions["calls"]] : undefined;
    if (call && (!isMember || isMark(at + 1, "("))) {
      const argument = literalAfter(member === undefined ? at + 1 : at + 3);
      if (argument === undefined) call.isComputed = true;
      else call.literal.add(argument);
    }
    if (isMember) continue;
    const taken = member === "get" ? literalAfter(at + 3) : isMark(at + 1, "[") ? literalAfter(at + 1) : member;
    if (taken === undefined) found.names.add(text);
    else found.members.push([text, taken]);
  }
}

function scanText(text: string, found: Mentions): void {
  if (text.includes("{")) for (const tokens of tagsIn(text)) scanTag(tokens, found);
}

function scanValue(value: unknown, found: Mentions): void {
  if (typeof value === "object" && value !== null)
    for (const [key, each] of Object.entries(value)) for (const part of [key, each]) scanValue(part, found);
  if (typeof value !== "string") return;
  if (/^\w+$/.test(value)) found.strings.add(value);
  // dbt adds the braces itself when a test's argument looks like one of these calls.
  scanText(/^\s*(env_var|var|doc)\s*\(.+\)\s*$/.test(value) ? `{{ ${value} }}` : value, found);
}

/** Returns the names mentioned in a template, or in all the strings of a YAML value. */
export function mentionsIn(value: unknown): Mentions {
  const none = (): Arguments => ({ literal: new Set(), isComputed: false });
  const calls = { env_var: none(), var: none(), doc: none(), dispatch: none() };
  const found: Mentions = { names: new Set(), members: [], strings: new Set(), calls };
  scanValue(value, found);
  return found;
}
