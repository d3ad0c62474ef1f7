// Splits and joins partitions of the form `TIME=KEY`.

export const timeOf = (partition: string): string => partition.split("=")[0] ?? "";
export const keyOf = (partition: string): string | undefined =>
  partition.includes("=") ? partition.slice(partition.indexOf("=") + 1) : undefined;
export const withKey = (time: string, key: string | undefined): string => (key === undefined ? time : `${time}=${key}`);

/** Joins partition keys into one query value, with the escapes that the API expects. */
export const listOf = (keys: readonly string[]): string => keys.map((key) => key.replace(/[\\,]/g, "\\$&")).join();
