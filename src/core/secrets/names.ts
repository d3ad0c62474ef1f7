// Decides from a variable's name, and the shape of its value, whether it is a secret.

import { wordSet } from "../../util/text.js";

/** Matches a word that names a secret. Some are often joined to another, as in PGPASSWORD. */
const secretWord =
  /(?:PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN)$|^(?:(?:DB|PG|SSH|SMTP|FTP|KEY|STORE)?(?:PASS|PWD)|PW|PAT|PSK|JWT|NKEY|AUTH|AUTHORIZATION|COOKIE|CREDENTIALS?|CREDS|WEBHOOK|(?:API|ACCESS|ACCOUNT|APP|AUTH|LICENSE|MASTER|PRIVATE|SECRET)KEY)$/;
/** Matches the words that may follow a secret word, and only say which secret it is. */
const qualifier =
  /^(?:\d+|V\d|PROD|PRODUCTION|STAGING|STAGE|DEV|TEST|LIVE|OLD|NEW|RO|RW|BASE|B64|BASE64|JSON|PEM|HEX|VALUE|DATA|KEYS?)$/;
/** The last words of settings that are about a secret without being one, as in TOKEN_URL. */
const settingWords =
  wordSet(`FILE PATH DIR URL URI ENDPOINT HOST NAME ID ARN TYPE METHOD USER USERNAME HEADER TTL TIMEOUT SOCK
  VERSION BUCKET TABLE COLUMN PREFIX REGION PROVIDER ALGORITHM ADDRESS DOMAIN ISSUER AUDIENCE SCOPE`);
/** The words that make a following KEY, TOKEN or PASS part of the data, as in SORT_KEY. */
const dataWords =
  wordSet(`SORT FOREIGN PARTITION UNIQUE MERGE JOIN GROUP ROW RANGE DIST SHARD OBJECT CACHE IDEMPOTENCY PUBLIC
  PUBLISHABLE DEDUP INCREMENTAL LOOKUP ORDER SURROGATE NATURAL BUSINESS DATE INDEX PAGE CONTINUATION FIRST SECOND LAST`);
/** The words that make a following KEY a secret, whatever its value looks like. */
const credentialWords = wordSet(
  `API ACCESS ACCOUNT APP AUTH SECRET PRIVATE ENCRYPTION SIGNING MASTER LICENSE SSH FERNET`,
);

function wordsOf(name: string): string[] {
  return name
    .replace(/([a-z])([A-Z])/g, "$1_$2")
    .replace(/([A-Za-z]{2})(\d+)$/, "$1_$2")
    .toUpperCase()
    .split(/[^A-Z\d]+/);
}

/** How much a name suggests a secret. The value decides for `likely` (STRIPE_KEY) and `possible` (TOKEN_GITHUB). */
type Likelihood = "sure" | "likely" | "possible" | "no";

function likelihoodOf(name: string): Likelihood {
  if (name.startsWith("DBT_ENV_SECRET") || /WEBHOOK_?UR[LI]/i.test(name)) return "sure";
  // The shell's working folder.
  if (name === "PWD") return "no";
  const words = wordsOf(name);
  if (settingWords.has(words.at(-1) ?? "")) return "no";
  const at = words.findLastIndex((word) => word === "KEY" || secretWord.test(word));
  const [before = "", word] = [words[at - 1], words[at]];
  if (!word || (dataWords.has(before) && /^(?:KEY|TOKEN|PASS)$/.test(word))) return "no";
  if (!words.slice(at + 1).every((later) => qualifier.test(later))) return "possible";
  if (word !== "KEY" || credentialWords.has(before)) return "sure";
  // A table has a primary key, and so has an Azure account.
  return before === "PRIMARY" ? "possible" : "likely";
}

/** Checks whether a name alone indicates a secret, for when the value is not at hand. */
export const isSecretName = (name: string): boolean =>
  ["sure", "likely"].includes(likelihoodOf(name)) || isConnectionString(name);

export const isConnectionString = (name: string): boolean => /CONNECTION_STRING$/i.test(name);

const ordinaryWord = /^(?:[A-Z]?[a-z]{1,14}(?:[A-Z][a-z]{2,14}\d?)*|[A-Z]{1,14}|\d{1,8}|[a-zA-Z]\d|)$/;

/** Checks whether text looks written by a person, like a name or a path, and not generated. */
export const isWords = (text: string): boolean => text.split(/[-_./:,~@?&=\s]/).every((run) => ordinaryWord.test(run));

/** Checks for a long run of letters and digits that is no word. */
export const looksRandom = (text: string): boolean => (text.match(/[\w+=-]{16,}/g) ?? []).some((run) => !isWords(run));

const isPath = (value: string): boolean =>
  /^[\w.@~ /=-]+\.(?:json|pem|key|creds|p8|p12|csv|parquet|gz|txt)$/.test(value) ||
  /^(?:[~.]{1,2}|\/[a-z]{3,7}|\/Users)\/[\w.@ /-]+$/.test(value);

/** Checks whether a variable is a secret. With `mayBeData`, a name like `key` proves little. */
export function isSecretVariable(name: string, value: string, mayBeData = false): boolean {
  const likelihood = likelihoodOf(name);
  if (likelihood === "no" || /^(?:true|false|yes|no|on|off|none|null|\d{1,3})$/i.test(value)) return false;
  if (isPath(value) && !/PASS|PWD?$/i.test(name)) return false;
  if (likelihood === "sure") return true;
  if (mayBeData) return looksRandom(value);
  return isWords(value) ? /secret|passw|^[sr]k[_-]/i.test(value) : !value.startsWith("arn:");
}

/** Default passwords of common software, and those that people type on a private machine. */
const wellKnown =
  wordSet(`postgres postgresql mysql mariadb mongo mongodb redis oracle clickhouse rabbitmq minio minioadmin
  neo4j elastic airflow dagster freshet duckdb trino spark hive kafka nats admin root user guest test testing local localhost
  docker default example demo dummy password pass secret token changeme data database warehouse`);

/** Detects a password that is also an ordinary word. Masking it everywhere would garble a log and give it away. */
export const isCommonWord = (value: string): boolean =>
  value.length < 4 || /^\d{4}$/.test(value) || wellKnown.has(value.toLowerCase());

/** Detects the variable of a user or database name. That is no secret, so neither is a password that equals it. */
export const namesAnAccount = (name: string): boolean => /(?:USER|USERNAME|DB|DATABASE|DB_?NAME|SCHEMA)$/i.test(name);

/** Detects a webhook's URL, which is a secret because whoever knows it can post to it. */
export const isWebhook = (name: string, url: string): boolean =>
  /hook|alert|notif|ping|pager|slack|teams|discord|heartbeat|\/bot\d/i.test(`${name} ${url}`);

/** Looks a variable up in a graph's `secrets`. An item may hold `*`, and an item that starts with `!` wins. */
export function secretListing(listed: readonly string[], name: string): "secret" | "none" | undefined {
  const fits = (item: string): boolean =>
    item.includes("*")
      ? new RegExp(`^${item.replace(/[^\w*]/g, "\\$&").replaceAll("*", ".*")}$`).test(name)
      : item === name;
  if (listed.some((item) => item[0] === "!" && fits(item.slice(1)))) return "none";
  return listed.some(fits) ? "secret" : undefined;
}
