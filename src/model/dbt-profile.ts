// The part of dbt's profiles.yml that says where the data goes. It never holds a credential, so a hash of it may be stored.
import { withoutPasswords } from "./environment.js";

type Table = Readonly<Record<string, unknown>>;

/** The keys under which adapters name a server, a database, a schema or a file. */
const placeKeys = `type host hostname server port account cluster_id region region_name location service sid tns_name
  connection_string dsn url uri project catalog database dbname db schema dataset lakehouse path alias attach remote
  external_root schemas_and_paths schema_directory s3_data_dir`.split(/\s+/);

const tableOf = (value: unknown): Table => (typeof value === "object" && value !== null ? (value as Table) : {});

export function destinationOf(output: unknown): Table {
  const placeOf = (key: string, value: unknown): unknown => {
    if (Array.isArray(value)) return value.map((each) => placeOf(key, each));
    if (typeof value === "string") return withoutPasswords(value.replace(/^\0/, ""));
    return key === "schemas_and_paths" ? value : destinationOf(value);
  };
  const table = tableOf(output);
  return Object.fromEntries(placeKeys.flatMap((key) => (table[key] ? [[key, placeOf(key, table[key])]] : [])));
}

export const outputsOf = (profile: unknown): Table => tableOf(tableOf(profile).outputs);

/** The entry `profiles.NAME.TARGET`, which ends in `.default` where the profile picks the target. A part left out means all. */
export function destinationsIn(document: Table, [name, target, isDefault]: readonly string[]): unknown[] {
  return (name === undefined ? Object.values(document) : [document[name]]).map((profile) => {
    const outputs = outputsOf(profile);
    const chosen = target === undefined ? Object.values(outputs) : [outputs[target]];
    return [target === undefined || isDefault ? tableOf(profile).target : undefined, ...chosen.map(destinationOf)];
  });
}
