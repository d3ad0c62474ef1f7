// What common programs do with the files that their arguments name.

import { wordSet } from "../../util/text.js";

/** Programs that read no file's content. */
export const readsNothing =
  wordSet(`: true false echo printf exit return sleep usleep date expr seq yes kill wait trap set
  unset shift export local declare readonly typeset let break continue umask ulimit getopts alias type hash which basename
  mkdir rmdir rm mktemp mkfifo chmod chown chgrp ln sync id whoami hostname uname printenv nproc ps df tr logger freshet`);

/** Programs that read the files that they are given, and no others. */
export const readsArguments =
  wordSet(`cat tac head tail wc grep egrep fgrep rg cut paste join comm diff cmp nl od xxd fold
  rev base64 md5sum sha1sum sha256sum sha512sum shasum cksum zcat zgrep stat file`);

/** Programs that read or write the files that they are given, and no others. */
export const usesArguments =
  wordSet(`sort uniq shuf split cp mv dd iconv gzip gunzip bzip2 bunzip2 xz unxz zstd zip unzip
  tar rsync curl wget sed awk gawk mawk jq yq mlr xsv qsv csvcut csvgrep csvjoin csvstack aws gsutil gcloud az scp du`);

export const writesArguments = wordSet("tee touch truncate");
export const testsFiles = wordSet("test [");
export const shells = wordSet("sh bash dash ash zsh ksh");

/** Programs that run the command that follows their own flags, numbers and variables. */
const wrappers = wordSet("env exec command builtin nice ionice nohup setsid stdbuf time timeout xargs npx");
/** Programs that run the command that follows `run` or `exec`. */
const packageRunners = wordSet("uv poetry pipenv pdm hatch pixi conda mamba micromamba npm pnpm yarn");

/** Returns the command that a wrapper runs, or undefined if the program is no wrapper. */
export function wrappedIn(program: string, rest: readonly string[]): readonly string[] | undefined {
  const isRunner = packageRunners.has(program) && /^(run|exec)$/.test(rest[0] ?? "");
  if (!isRunner && !wrappers.has(program)) return undefined;
  const words = isRunner ? rest.slice(1) : rest;
  // We do not know which flags take a value, so look for an interpreter's name first.
  const interpreter = words.findIndex((word) => languageOf(word) !== undefined || shells.has(word));
  const first = words.findIndex((word) => !/^(-|\d|\w+=|\{\})/.test(word));
  const start = interpreter !== -1 && words[interpreter - 2]?.startsWith("-") ? interpreter : first;
  return start === -1 ? [] : words.slice(start);
}

export const isRunnable = (word: string): boolean =>
  shells.has(word) || languageOf(word) !== undefined || word.endsWith(".sh");

export type Language = "python" | "node";

/** Returns the language of an interpreter that has a tracer. */
export function languageOf(program: string): Language | undefined {
  if (/^(python|pypy)[\d.]*$/.test(program)) return "python";
  return /^(node|nodejs|tsx|ts-node)$/.test(program) ? "node" : undefined;
}
