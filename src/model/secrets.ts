import { percentEncode } from "./escape/url.js";
import type { Pairs } from "./params.js";
import type { Environment } from "./world.js";

const secretName = /(?:TOKEN|SECRET|PASSWORD|CONNECTION_STRING|(?:^|_)N?KEY)$/i;
export const isSecretName = (name: string): boolean =>
  (secretName.test(name) || name.startsWith("DBT_ENV_SECRET_")) && name !== "FRESHET_IDEMPOTENCY_KEY";
/** Shorter values would be found all over ordinary text. */
const shortestSecret = 8;
const standIn = "***";

/** A value as programs commonly write it: plain, URL-encoded and JSON-escaped. */
function spellingsOf(value: string): string[] {
  const hex = (character: string): string => character.charCodeAt(0).toString(16);
  const url = percentEncode(value);
  const strictUrl = url.replace(/[!'()*]/g, (character) => `%${hex(character).toUpperCase()}`);
  const urls = [url, strictUrl].flatMap((text) => [
    text,
    text.replaceAll("%20", "+"),
    text.replaceAll("%2F", "/"),
    text.replace(/%[0-9A-F]{2}/g, (code) => code.toLowerCase()),
  ]);
  const json = JSON.stringify(value).slice(1, -1);
  const asciiJson = json.replace(/[\u0080-\uffff]/g, (character) => `\\u${hex(character).padStart(4, "0")}`);
  return [...new Set([value, ...urls, json, asciiJson, json.replaceAll("/", "\\/")])];
}

/** The secret values that a task can see. */
export class Secrets {
  private constructor(
    private readonly listed: readonly string[],
    private readonly found: readonly { readonly name: string; readonly spellings: readonly string[] }[],
  ) {}

  /** `listed` names variables that are secret besides those whose names say so. */
  static of(env: Environment, listed: readonly string[]): Secrets {
    return new Secrets(listed, []).with(Object.entries(env));
  }

  with(variables: Pairs<string | undefined>): Secrets {
    const more = variables.flatMap(([name, value = ""]) => {
      const isSecret = isSecretName(name) || this.listed.includes(name);
      // A value read from a file often ends in a line break, which programs strip.
      const trimmed = value.trim().length >= shortestSecret ? value.trim() : value;
      return isSecret && trimmed.length >= shortestSecret ? { name, spellings: spellingsOf(trimmed) } : [];
    });
    return more.length === 0 ? this : new Secrets(this.listed, [...this.found, ...more]);
  }

  mask(text: string): string {
    let masked = "";
    let at = 0;
    for (const [start, end] of this.spans(text)) {
      masked += text.slice(at, start) + standIn;
      at = end;
    }
    return masked + text.slice(at);
  }

  /** How much of `text` can be masked now, whatever follows it. */
  settledLength(text: string): number {
    let length = text.length;
    for (const spelling of this.spellings()) {
      for (let at = Math.max(0, text.length - spelling.length + 1); at < length; at++) {
        if (text[at] === spelling[0] && spelling.startsWith(text.slice(at))) length = at;
      }
    }
    return this.spans(text).find(([start, end]) => start < length && length < end)?.[0] ?? length;
  }

  /** The name of a listed variable whose value is in `text`. */
  listedIn(text: string): string | undefined {
    return this.found.find(
      ({ name, spellings }) => this.listed.includes(name) && spellings.some((spelling) => text.includes(spelling)),
    )?.name;
  }

  /** Those of the secrets that `text` does not hold. */
  absentFrom(text: string): Secrets {
    return new Secrets(
      this.listed,
      this.found.filter(({ spellings }) => !spellings.some((each) => text.includes(each))),
    );
  }

  /** The name of any secret variable whose value is in `text`. */
  nameIn(text: string): string | undefined {
    return this.found.find(({ spellings }) => spellings.some((spelling) => text.includes(spelling)))?.name;
  }

  private spellings(): string[] {
    return this.found.flatMap(({ spellings }) => spellings);
  }

  /** Where secrets stand, in order. Overlapping ones are merged, so that no part of either is left. */
  private spans(text: string): [number, number][] {
    const all: [number, number][] = [];
    for (const spelling of this.spellings()) {
      for (let at = text.indexOf(spelling); at !== -1; at = text.indexOf(spelling, at + spelling.length)) {
        all.push([at, at + spelling.length]);
      }
    }
    const merged: [number, number][] = [];
    for (const span of all.sort(([a], [b]) => a - b)) {
      const last = merged.at(-1);
      if (last && span[0] < last[1]) last[1] = Math.max(last[1], span[1]);
      else merged.push(span);
    }
    return merged;
  }
}
