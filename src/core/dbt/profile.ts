// Extracts a target's destination, the part of profiles.yml that identifies the warehouse. It has no credentials, so
// its hash can be stored.
import { withoutPasswords } from "../secrets/passwords.js";

type Table = Readonly<Record<string, unknown>>;

/** The fields in which adapters name a server, a database, a schema or a file. */
const locationFields =
  `type host hostname server port account cluster_id region region_name location service sid tns_name
  connection_string dsn url uri project catalog database dbname db schema dataset lakehouse path alias attach remote
  external_root schemas_and_paths schema_directory s3_data_dir`.split(/\s+/);

const tableOf = (value: unknown): Table => (typeof value === "object" && value !== null ? (value as Table) : {});

export function destinationOf(output: unknown): Table {
  const locationOf = (key: string, value: unknown): unknown => {
    if (Array.isArray(value)) return value.map((each) => locationOf(key, each));
    if (typeof value === "string") return withoutPasswords(value.replace(/^\0/, ""));
    return key === "schemas_and_paths" ? value : destinationOf(value);
  };
  const table = tableOf(output);
  return Object.fromEntries(locationFields.flatMap((key) => (table[key] ? [[key, locationOf(key, table[key])]] : [])));
}

export const outputsOf = (profile: unknown): Table => tableOf(tableOf(profile).outputs);

/**
 * Returns the destinations for the entry `profiles.NAME.TARGET`. The entry ends in `.default` if the profile picks the
 * target. A missing part stands for all profiles or targets.
 */
export function destinationsIn(document: Table, [name, target, isDefault]: readonly string[]): unknown[] {
  return (name === undefined ? Object.values(document) : [document[name]]).map((profile) => {
    const outputs = outputsOf(profile);
    const chosen = target === undefined ? Object.values(outputs) : [outputs[target]];
    return [target === undefined || isDefault ? tableOf(profile).target : undefined, ...chosen.map(destinationOf)];
  });
}
