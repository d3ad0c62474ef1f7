// Guesses what a file holds from its name.

const codeExtensions =
  "sql|py|[cm]?[jt]sx?|(?:ba|z)?sh|r|rb|pl|pm|jl|lua|php|awk|sed|jq|j2|jinja2?|mk|[ch](?:pp)?|go|rs|java|scala";
const settingsExtensions = "ya?ml|toml|ini|cfg|conf|properties|env";
const rowsExtensions =
  "[ctp]sv|parquet|pq|feather|arrow|avro|orc|ndjson|jsonl|xlsx?|gz|zst|bz2|zip|dat|np[yz]|pkl|pickle|h5|nc";
const databaseExtensions = "duckdb|ddb|db|sqlite3?";
/** The extensions of files that may be data or settings. */
const ambiguousExtensions = "(?:geo)?json|txt|xml";
const templateExtensions = "html|md|tmpl";

function endsIn(...extensions: string[]): (path: string) => boolean {
  const pattern = new RegExp(`\\.(?:${extensions.join("|")})$`, "i");
  return (path) => pattern.test(path);
}

export const isCodeFile = endsIn(codeExtensions);
export const isDatabaseFile = endsIn(databaseExtensions);
export const isTableFile = endsIn(rowsExtensions, ambiguousExtensions);
/** Checks for a file that is always data, wherever it lies. */
export const isDataFile = endsIn(rowsExtensions, databaseExtensions);
export const isTemplateFile = endsIn(templateExtensions);
export const hasKnownExtension = endsIn(
  codeExtensions,
  settingsExtensions,
  rowsExtensions,
  databaseExtensions,
  ambiguousExtensions,
  templateExtensions,
);

const hasSettingsExtension = endsIn(settingsExtensions);

export const isSettingsFile = (path: string): boolean =>
  hasSettingsExtension(path) || /(?:^|[/._:-])(?:conf(?:ig)?|settings|params)(?:[._-][^/]*)?\.json$/i.test(path);
