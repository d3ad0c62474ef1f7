// What a variable's name and the shape of its value say about whether it is a secret.

const wordSet = (text: string): ReadonlySet<string> => new Set(text.split(/\s+/));

/** A word that names a secret. Some are often joined to another, as in PGPASSWORD. */
const secretWord =
  /(?:PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN)$|^(?:(?:DB|PG|SSH|SMTP|FTP|KEY|STORE)?(?:PASS|PWD)|PW|PAT|PSK|JWT|NKEY|AUTH|AUTHORIZATION|COOKIE|CREDENTIALS?|CREDS|WEBHOOK|(?:API|ACCESS|ACCOUNT|APP|AUTH|LICENSE|MASTER|PRIVATE|SECRET)KEY)$/;
/** These follow such a word, and say only which secret it is. */
const qualifier =
  /^(?:\d+|V\d|PROD|PRODUCTION|STAGING|STAGE|DEV|TEST|LIVE|OLD|NEW|RO|RW|BASE|B64|BASE64|JSON|PEM|HEX|VALUE|DATA|KEYS?)$/;
/** These end the name of a setting that is about a secret, as in TOKEN_URL. */
const settings =
  wordSet(`FILE PATH DIR URL URI ENDPOINT HOST NAME ID ARN TYPE METHOD USER USERNAME HEADER TTL TIMEOUT SOCK
  VERSION BUCKET TABLE COLUMN PREFIX REGION PROVIDER ALGORITHM ADDRESS DOMAIN ISSUER AUDIENCE SCOPE`);
/** These come before KEY, TOKEN or PASS where that is a part of the data. */
const ofData =
  wordSet(`SORT FOREIGN PARTITION UNIQUE MERGE JOIN GROUP ROW RANGE DIST SHARD OBJECT CACHE IDEMPOTENCY PUBLIC
  PUBLISHABLE DEDUP INCREMENTAL LOOKUP ORDER SURROGATE NATURAL BUSINESS DATE INDEX PAGE CONTINUATION FIRST SECOND LAST`);
/** These come before KEY where that is a secret, whatever it looks like. */
const ofCredentials = wordSet(
  `API ACCESS ACCOUNT APP AUTH SECRET PRIVATE ENCRYPTION SIGNING MASTER LICENSE SSH FERNET`,
);

function wordsOf(name: string): string[] {
  return name
    .replace(/([a-z])([A-Z])/g, "$1_$2")
    .replace(/([A-Za-z]{2})(\d+)$/, "$1_$2")
    .toUpperCase()
    .split(/[^A-Z\d]+/);
}

/** `likely` is a name like STRIPE_KEY, and `possible` one like TOKEN_GITHUB. Their values decide. */
type Likelihood = "sure" | "likely" | "possible" | "no";

function likelihoodOf(name: string): Likelihood {
  if (name.startsWith("DBT_ENV_SECRET") || /WEBHOOK_?UR[LI]/i.test(name)) return "sure";
  // The shell's working folder.
  if (name === "PWD") return "no";
  const words = wordsOf(name);
  if (settings.has(words.at(-1) ?? "")) return "no";
  const at = words.findLastIndex((word) => word === "KEY" || secretWord.test(word));
  const [before = "", word] = [words[at - 1], words[at]];
  if (!word || (ofData.has(before) && /^(?:KEY|TOKEN|PASS)$/.test(word))) return "no";
  if (!words.slice(at + 1).every((later) => qualifier.test(later))) return "possible";
  if (word !== "KEY" || ofCredentials.has(before)) return "sure";
  // A table has one of these, and so has an account at Azure.
  return before === "PRIMARY" ? "possible" : "likely";
}

/** Whether a variable is taken for a secret where its value is not at hand. */
export const isSecretName = (name: string): boolean =>
  ["sure", "likely"].includes(likelihoodOf(name)) || isConnectionString(name);

export const isConnectionString = (name: string): boolean => /CONNECTION_STRING$/i.test(name);

const ordinaryWord = /^(?:[A-Z]?[a-z]{1,14}(?:[A-Z][a-z]{2,14}\d?)*|[A-Z]{1,14}|\d{1,8}|[a-zA-Z]\d|)$/;

/** Whether a person may have written it, as a name or a path. A key that a machine made is not so. */
export const isWords = (text: string): boolean => text.split(/[-_./:,~@?&=\s]/).every((run) => ordinaryWord.test(run));

/** A long run of letters and digits that are no word. */
export const looksRandom = (text: string): boolean => (text.match(/[\w+=-]{16,}/g) ?? []).some((run) => !isWords(run));

const isPath = (value: string): boolean =>
  /^[\w.@~ /=-]+\.(?:json|pem|key|creds|p8|p12|csv|parquet|gz|txt)$/.test(value) ||
  /^(?:[~.]{1,2}|\/[a-z]{3,7}|\/Users)\/[\w.@ /-]+$/.test(value);

/** `mayBeData` says that the value need not be a setting, so that a name like `key` proves little. */
export function isSecretVariable(name: string, value: string, mayBeData = false): boolean {
  const likelihood = likelihoodOf(name);
  if (likelihood === "no" || /^(?:true|false|yes|no|on|off|none|null|\d{1,3})$/i.test(value)) return false;
  if (isPath(value) && !/PASS|PWD?$/i.test(name)) return false;
  if (likelihood === "sure") return true;
  if (mayBeData) return looksRandom(value);
  return isWords(value) ? /secret|passw|^[sr]k[_-]/i.test(value) : !value.startsWith("arn:");
}

/** What software is installed with, and what people type on a machine that nobody else reaches. */
const wellKnown =
  wordSet(`postgres postgresql mysql mariadb mongo mongodb redis oracle clickhouse rabbitmq minio minioadmin
  neo4j elastic airflow dagster freshet duckdb trino spark hive kafka nats admin root user guest test testing local localhost
  docker default example demo dummy password pass secret token changeme data database warehouse`);

/** Such a password is an ordinary word of a log. To mask it there would garble the log, and tell what it is. */
export const isCommonWord = (value: string): boolean =>
  value.length < 4 || /^\d{4}$/.test(value) || wellKnown.has(value.toLowerCase());

/** The value of such a variable is no secret, so neither is a password that equals it. */
export const namesAnAccount = (name: string): boolean => /(?:USER|USERNAME|DB|DATABASE|DB_?NAME|SCHEMA)$/i.test(name);

/** Whoever knows such an address can post to it. */
export const isHook = (name: string, url: string): boolean =>
  /hook|alert|notif|ping|pager|slack|teams|discord|heartbeat|\/bot\d/i.test(`${name} ${url}`);

/** What a graph's `secrets` says of a variable. An item may hold `*`, and one with `!` before it wins. */
export function listingOf(listed: readonly string[], name: string): "secret" | "none" | undefined {
  const fits = (item: string): boolean =>
    item.includes("*")
      ? new RegExp(`^${item.replace(/[^\w*]/g, "\\$&").replaceAll("*", ".*")}$`).test(name)
      : item === name;
  if (listed.some((item) => item[0] === "!" && fits(item.slice(1)))) return "none";
  return listed.some(fits) ? "secret" : undefined;
}
