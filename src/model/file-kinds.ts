// Guesses what a file holds from its name.

const codeEndings =
  "sql|py|[cm]?[jt]sx?|(?:ba|z)?sh|r|rb|pl|pm|jl|lua|php|awk|sed|jq|j2|jinja2?|mk|[ch](?:pp)?|go|rs|java|scala";
const settingsEndings = "ya?ml|toml|ini|cfg|conf|properties|env";
const rowsEndings =
  "[ctp]sv|parquet|pq|feather|arrow|avro|orc|ndjson|jsonl|xlsx?|gz|zst|bz2|zip|dat|np[yz]|pkl|pickle|h5|nc";
const databaseEndings = "duckdb|ddb|db|sqlite3?";
/** Files with these extensions may hold data or settings. */
const eitherEndings = "(?:geo)?json|txt|xml";
const templateEndings = "html|md|tmpl";

function endsIn(...endings: string[]): (path: string) => boolean {
  const pattern = new RegExp(`\\.(?:${endings.join("|")})$`, "i");
  return (path) => pattern.test(path);
}

export const isCodeFile = endsIn(codeEndings);
export const isDatabaseFile = endsIn(databaseEndings);
export const isTableFile = endsIn(rowsEndings, eitherEndings);
/** Checks for a file that is always data, wherever it lies. */
export const holdsRows = endsIn(rowsEndings, databaseEndings);
export const isTemplateFile = endsIn(templateEndings);
export const hasKnownEnding = endsIn(
  codeEndings,
  settingsEndings,
  rowsEndings,
  databaseEndings,
  eitherEndings,
  templateEndings,
);

const hasSettingsEnding = endsIn(settingsEndings);

export const isSettingsFile = (path: string): boolean =>
  hasSettingsEnding(path) || /(?:^|[/._:-])(?:conf(?:ig)?|settings|params)(?:[._-][^/]*)?\.json$/i.test(path);
