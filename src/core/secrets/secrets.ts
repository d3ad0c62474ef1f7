// Finds the secrets among a task's variables. They are masked in logs and errors, and refused in outputs and vars.

import { getOrCreate } from "../../util/collections/get-or-create.js";
import type { Pairs } from "../graph/table.js";
import type { Environment } from "../platform.js";
import {
  isCommonWord,
  isConnectionString,
  isSecretVariable,
  isWebhook,
  isWords,
  looksRandom,
  namesAnAccount,
  secretListing,
} from "./names.js";
import { accountsIn, passwordsIn, splitUrl } from "./passwords.js";
import { endsOf, maskSpans, maskText, type Needle, patternOf, secretSpans, wholeMatches } from "./search.js";
import { encodingsOf, escapesOf, secretLines } from "./spellings.js";

/** The length from which even plain words or digits do not occur in an output by chance. */
const distinctiveLength = 16;

/** Checks whether a value is too unusual to be ordinary data. */
const isDistinctive = (text: string): boolean =>
  text.length >= distinctiveLength || (text.length >= 6 && /\p{L}/u.test(text) && !isWords(text));

interface Variable {
  readonly name: string;
  readonly value: string;
  /** The spellings that are masked. */
  readonly needles: readonly Needle[];
  /** The spellings that no output may contain. */
  readonly refused: readonly Needle[];
  /** The value, if it is a URL with more than a host. */
  readonly url?: string;
}

/** Detects a value so short that it would match inside other words. */
const isShort = (text: string): boolean => text.length < 8 || (text.length < distinctiveLength && isWords(text));

function needlesOf(text: string): Needle[] {
  const isWord = isShort(text);
  return [
    ...escapesOf(text).map((each, at) => ({ text: each, isWord, ends: at === 0 ? endsOf(text) : undefined })),
    ...encodingsOf(text).map((each) => ({ text: each, isWord: false })),
  ];
}

function needlesOfLines(text: string): Needle[] {
  return secretLines(text).flatMap((line) => {
    // A line of base64 is escaped only along with the rest.
    const [, ...escapes] = /^[\w+/=]+$/.test(line) ? [line] : escapesOf(line);
    const isWord = isShort(line);
    return [{ text: line, isWord, ends: endsOf(line) }, ...escapes.map((each) => ({ text: each, isWord }))];
  });
}

/** Returns needles that match a common word only after a label such as `password=`. */
function labelled(text: string, ...keys: readonly string[]): Needle[] {
  const signs = ["=", "='", '="', ": '", "': '", '": "', '":"'];
  return [...keys, "password"].flatMap((key) =>
    signs.map((sign) => ({ text: key + sign + text, isWord: true, label: key.length + sign.length })),
  );
}

/** What is known of a variable before its name and value are examined. */
type VariableKind = "listed" | "secret" | "setting" | "data";

function variableOf(name: string, value: string, kind: VariableKind, accounts: ReadonlySet<string>): Variable {
  const [needles, refused]: [Needle[], Needle[]] = [[], []];
  const isCommon = (text: string): boolean =>
    isCommonWord(text) || (text.length < distinctiveLength && accounts.has(text));
  const add = (text: string, isRefused = isDistinctive(text)): void => {
    const [whole, lines] = [needlesOf(text), needlesOfLines(text)];
    needles.push(...whole, ...lines);
    if (isRefused) refused.push(...whole, ...lines.filter((line) => /^[\w+/=-]{32,}$/.test(line.text)));
  };
  const address = splitUrl(value);
  const isWebAddress = address !== undefined && /^https?:/i.test(value);
  const isSecret = kind === "listed" || kind === "secret" || isSecretVariable(name, value, kind === "data");
  if (kind === "listed") add(value, true);
  else if (isSecret && isCommon(value)) needles.push(...labelled(value, name));
  else if (isSecret && !isWebAddress) {
    add(value);
    // A plain word may be data, but not where it follows its own name, as in a copy of the environment.
    if (!isDistinctive(value)) refused.push(...labelled(value, name));
  } else if (isConnectionString(name) && !isCommon(value)) add(value, false);
  const afterUser = isSecret && !address ? /^[\w.@-]+:(\S{8,})$/.exec(value)?.[1] : undefined;
  if (afterUser && !isWords(afterUser)) add(afterUser);
  // A program that parses a JSON secret prints its members one by one.
  for (const [, member = ""] of isSecret && value[0] === "{" ? value.matchAll(/:\s*"([^"\\]{4,200})"/g) : []) {
    if (!isWords(member) || /^\d+$/.test(member)) add(member, false);
  }
  // The path of a webhook's URL is its password, and a server's error may quote the path alone.
  if (
    isWebAddress &&
    (isSecret || (kind !== "data" && isWebhook(name, value) && looksRandom(address.rest))) &&
    address.rest.length >= 8
  ) {
    const rest = address.rest.slice(address.rest.startsWith("/") ? 1 : 0);
    add(rest, isSecret && rest.length >= distinctiveLength && (kind !== "listed" || !isWords(rest)));
  }
  for (const { text, key, inContext } of passwordsIn(value)) {
    if (isCommon(text)) needles.push(...labelled(text, ...(key ? [key] : [])));
    else {
      add(text);
      refused.push(...escapesOf(inContext).map((each) => ({ text: each, isWord: true })));
    }
  }
  const hasMore = address && value.replace(/\/$/, "") !== address.origin;
  return { name, value, needles, refused, url: hasMore ? value : undefined };
}

interface AddOptions {
  /** Treats each variable as a secret, whatever its name. */
  readonly areSecret?: boolean;
  /** Checks whether a value is stored anyway, in the graph or an input, so that an output may hold it too. */
  readonly isStored?: (name: string) => boolean;
}

const known = new WeakMap<Environment, Map<string, Secrets>>();

/** The secret values that a task can see. */
export class Secrets {
  readonly needles: readonly Needle[];
  /** The cached results of `with`, since many tasks add the same variables. */
  private readonly added = new WeakMap<object, Secrets>();
  private shortened: Pairs<string> | undefined;
  private pattern: string | undefined;

  private constructor(
    private readonly listed: readonly string[],
    private readonly variables: readonly Variable[],
    private readonly accounts: ReadonlySet<string>,
  ) {
    this.needles = variables.flatMap(({ needles }) => needles);
  }

  /** Returns the secrets in `env`. `listed` is a graph's `secrets`: more names, and exceptions that start with `!`. */
  static of(env: Environment, listed: readonly string[]): Secrets {
    const byListing = getOrCreate(known, env, () => new Map());
    return getOrCreate(byListing, listed.join(), () => new Secrets(listed, [], new Set()).with(Object.entries(env)));
  }

  with(given: Pairs<string | undefined>, options: AddOptions = {}): Secrets {
    return given.length === 0 ? this : getOrCreate(this.added, given, () => this.add(given, options));
  }

  private add(given: Pairs<string | undefined>, { areSecret = false, isStored }: AddOptions): Secrets {
    const { listed } = this;
    // A value read from a file often ends in a line break, which programs strip.
    const pairs = given.flatMap(([name, value]) =>
      value?.trim() && secretListing(listed, name) !== "none" ? [[name, value.trim()] as const] : [],
    );
    const accounts = new Set([
      ...this.accounts,
      ...pairs.flatMap(([name, value]) => (namesAnAccount(name) ? value : accountsIn(value))),
    ]);
    const more = pairs.flatMap(([name, value]) => {
      const isListed = secretListing(listed, name) === "secret";
      const kind = isListed ? "listed" : areSecret ? "secret" : isStored?.(name) ? "data" : "setting";
      // Folders share the `.env` files above them.
      if (kind === "setting" && this.variables.some((known) => known.name === name && known.value === value)) return [];
      const variable = variableOf(name, value, kind, accounts);
      if (variable.needles.length === 0 && !variable.url) return [];
      return kind === "data" ? { ...variable, refused: [], url: undefined } : variable;
    });
    return more.length === 0 ? this : new Secrets(listed, [...this.variables, ...more], accounts);
  }

  /** Adds all of a URL after its host as a secret, for logs too. */
  withUrl(url: string): Secrets {
    // Without a scheme the URL is invalid, and the error that says so would quote it.
    const address = splitUrl(url) ?? splitUrl(`http://${url}`);
    if (!address || address.rest.length <= 1) return this;
    const [{ origin, rest }, { listed, variables, accounts }] = [address, this];
    const alone = rest.length < 8 ? [] : escapesOf(rest).map((text) => ({ text, isWord: false, label: 1 }));
    const host = origin.slice(origin.indexOf("//") + 2);
    const needles = [{ text: host + rest, isWord: false, label: host.length + 1 }, ...alone];
    return new Secrets(
      listed,
      [...variables, { name: "", value: url, needles, refused: [], url: splitUrl(url) && url }],
      accounts,
    );
  }

  mask(text: string): string {
    return maskSpans(text, secretSpans(text, this.needles));
  }

  /** Masks an error. Errors travel further than logs, so a URL from the environment shows only its host. */
  maskError(text: string): string {
    this.shortened ??= this.variables
      .flatMap(({ url }) => (url ? [[this.mask(url), `${splitUrl(url)?.origin}/${maskText}`] as const] : []))
      .filter(([shown]) => shown.includes("://"))
      .map(([shown, short]) => [shown, shown.endsWith("/") ? `${short}/` : short] as const)
      .sort(([a], [b]) => b.length - a.length);
    return this.shortened.reduce((error, [shown, short]) => error.replaceAll(shown, () => short), this.mask(text));
  }

  /** Returns why `text` may not be stored, if it holds a secret. `subject` names the text, and `wayOut` is advice. */
  refusal(text: string, subject: string, wayOut: string): string | undefined {
    const name = this.variables.find(({ refused }) => holds(text, refused))?.name;
    if (name === undefined) return undefined;
    const ifNone =
      secretListing(this.listed, name) === "secret"
        ? `take it out of the graph's "secrets"`
        : `give the graph secrets = ["!${name}"]`;
    return `${subject} holds the secret ${name}; ${wayOut}. If ${name} is no secret, ${ifNone}`;
  }

  /** A regular expression, in RE2's syntax, for the text that `refusal` refuses. It is undefined if there is none. */
  get refusedPattern(): string | undefined {
    this.pattern ??= [...new Set(this.variables.flatMap(({ refused }) => refused.map(patternOf)))].join("|");
    return this.pattern || undefined;
  }

  /** Returns only the secrets that do not occur in `text`. */
  absentFrom(text: string): Secrets {
    const absent = this.variables.filter(({ needles }) => !holds(text, needles));
    return new Secrets(this.listed, absent, this.accounts);
  }

  /** Returns the name of any variable whose secret is in `text`, however short. */
  nameIn(text: string): string | undefined {
    return this.variables.find(({ needles, refused }) => holds(text, refused) || holds(text, plain(needles)))?.name;
  }
}

const plain = (needles: readonly Needle[]): Needle[] => needles.filter(({ label }) => label === undefined);

const holds = (text: string, needles: readonly Needle[]): boolean =>
  needles.some((needle) => text.includes(needle.text) && !wholeMatches(text, needle).next().done);
